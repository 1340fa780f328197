"""Seeded programs of scf's loops and branches, full of what a canonicalisation acts on.

Values are constants, repeated, unchanged or unused at random. Each program is written as Python too, which gives its results.
"""

import random

from program import Program, options

OPS = {"addi": "{} + {}", "subi": "{} - {}", "muli": "{} * {}", "xori": "{} ^ {}", "maxsi": "max({}, {})"}
DEEPEST = 3
SEEDS_AT_ONCE = 30


class Writer:
    """Writes values of one type: scalars, or tensors of one element."""

    def __init__(self, random: random.Random, prefix: str, on_tensors: bool) -> None:
        self.random, self.prefix, self.type = random, prefix, "tensor<1xi32>" if on_tensors else "i32"
        self.mlir: list[str] = []
        self.python: list[str] = []
        self.count = self.depth = 0

    def names(self, count: int) -> list[str]:
        self.count += count
        return [f"{self.prefix}_{self.count - at}" for at in range(count)]

    def write(self, mlir: str, python: str = "pass") -> None:
        self.mlir.append(mlir)
        self.python.append("  " * self.depth + python)

    def define(self, mlir: str, python: str) -> str:
        [name] = self.names(1)
        self.write(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    def integer(self, value: int) -> str:
        return self.define(f"arith.constant {value} : i32", str(value))

    def scalar(self, value: str) -> str:
        return value if self.type == "i32" else self.define(f"tensor.extract %{value}[%zero] : {self.type}", value)

    def whole(self, scalar: str) -> str:
        return scalar if self.type == "i32" else self.define(f"tensor.from_elements %{scalar} : {self.type}", scalar)

    def pick(self, scope: list[str], count: int) -> list[str]:
        return [self.random.choice(scope[-self.random.choice([2, 5, 100]) :]) for _ in range(count)]

    def block(self, scope: list[str]) -> list[str]:
        scope = list(scope)
        for _ in range(self.random.randrange(4) if self.depth else 5):
            kinds = [self.arithmetic, self.constant] + [self.branch, self.counted, self.loop] * (self.depth < DEEPEST)
            scope += self.random.choice(kinds)(scope)
        return scope

    def constant(self, _: list[str]) -> list[str]:
        return [self.whole(self.integer(self.random.randrange(-1, 3)))]

    def arithmetic(self, scope: list[str]) -> list[str]:
        name, (x, y) = self.random.choice(list(OPS)), self.pick(scope, 2)
        return [self.define(f"arith.{name} %{x}, %{y} : {self.type}", f"wrap({OPS[name].format(x, y)})")]

    def listed(self, values: list[str]) -> tuple[str, str, str]:
        """As operands, as types, and as a tuple of Python."""
        return ", ".join(f"%{x}" for x in values), ", ".join([self.type] * len(values)), ", ".join(values) + ","

    def branch(self, scope: list[str]) -> list[str]:
        x, y = map(self.scalar, self.pick(scope, 2))
        condition = self.define(f"arith.cmpi slt, %{x}, %{y} : i32", f"{x} < {y}")
        results = self.names(self.random.randint(1, 3))
        operands, types, targets = self.listed(results)
        for mlir, python in (
            (f"{operands} = scf.if %{condition} -> ({types}) {{", f"if {condition}:"),
            ("else {", "else:"),
        ):
            self.write(mlir, python)
            self.depth += 1
            yielded, _, values = self.listed(self.pick(self.block(scope), len(results)))
            self.write(f"scf.yield {yielded} : {types} }}", f"{targets} = {values}")
            self.depth -= 1
        return results

    def counted(self, scope: list[str]) -> list[str]:
        count = self.random.randint(1, 3)
        start, end, step = (self.integer(self.random.randint(*bounds)) for bounds in ((0, 1), (0, 3), (1, 2)))
        [counter], state, results, first = self.names(1), self.names(count), self.names(count), self.pick(scope, count)
        (operands, types, targets), carried = self.listed(results), self.listed(state)[2]
        arguments = ", ".join(f"%{name} = %{value}" for name, value in zip(state, first, strict=True))
        self.write("", f"{carried} = {self.listed(first)[2]}")
        self.write(
            f"{operands} = scf.for %{counter} = %{start} to %{end} step %{step} iter_args({arguments}) -> ({types}) : i32 {{",
            f"for {counter} in range({start}, {end}, {step}):",
        )
        self.depth += 1
        yielded, _, values = self.listed(self.pick(self.block([*scope, self.whole(counter), *state]), count))
        self.write(f"scf.yield {yielded} : {types} }}", f"{carried} = {values}")
        self.depth -= 1
        self.write("", f"{targets} = {carried}")
        return results

    def loop(self, scope: list[str]) -> list[str]:
        """The condition passes on any values, and not only the state."""
        state, passed = self.names(self.random.randint(1, 3)), self.names(self.random.randint(1, 3))
        first, results, [counter, inner, last] = self.pick(scope, len(state)), self.names(len(passed)), self.names(3)
        zero, one, end = self.integer(0), self.integer(1), self.integer(self.random.randrange(4))
        (_, state_types, carried), (operands, types, targets) = self.listed(state), self.listed(results)
        arguments = ", ".join(
            f"%{name} = %{value}" for name, value in zip([counter, *state], [zero, *first], strict=True)
        )
        self.write("", f"{counter}, {carried} = 0, {self.listed(first)[2]}")
        self.write(
            f"%{last}, {operands} = scf.while ({arguments}) : (i32, {state_types}) -> (i32, {types}) {{", "while True:"
        )
        self.depth += 1
        handed, _, values = self.listed(self.pick(self.block(scope + state), len(passed)))
        goes_on = self.define(f"arith.cmpi slt, %{counter}, %{end} : i32", f"{counter} < {end}")
        self.write(
            f"scf.condition(%{goes_on}) %{counter}, {handed} : i32, {types}", f"{self.listed(passed)[2]} = {values}"
        )
        self.write(
            f"}} do {{ ^bb0(%{inner}: i32, {', '.join(f'%{x}: {self.type}' for x in passed)}):",
            f"if not {goes_on}: break",
        )
        yielded, _, values = self.listed(self.pick(self.block(scope + passed), len(state)))
        following = self.define(f"arith.addi %{inner}, %{one} : i32", f"{counter} + 1")
        self.write(
            f"scf.yield %{following}, {yielded} : i32, {state_types} }}",
            f"{counter}, {carried} = {following}, {values}",
        )
        self.depth -= 1
        self.write("", f"{targets} = {self.listed(passed)[2]}")
        return results


def add_case(program: Program, seed: int) -> None:
    """A third of them are on tensors, a third on the host's scalars, and a third inside a body."""
    draw, place = random.Random(seed), ("tensors", "scalars", "a body")[seed % 3]
    writer, inputs = Writer(draw, f"s{seed}", place == "tensors"), [draw.randrange(-9, 10) for _ in range(3)]
    scope = []
    for number in inputs:
        argument = program.argument("i32", [1], [number])
        scope.append(writer.whole(writer.define(f"tensor.extract {argument}[%zero] : tensor<1xi32>", str(number))))
    total, weight = writer.integer(0), writer.integer(31)
    for value in writer.pick(writer.block(scope), 4):
        total = writer.define(f"arith.muli %{total}, %{weight} : i32", f"{total} * 31")
        total = writer.define(f"arith.addi %{total}, %{writer.scalar(value)} : i32", f"{total} + {value}")
    values: dict[str, object] = {"wrap": lambda x: (x + 2**31) % 2**32 - 2**31}
    exec("\n".join(writer.python), values)  # noqa: S102
    if place == "a body":
        lines = "\n".join(["^bb0(%i: index):", *writer.mlir, f"tensor.yield %{total} : i32"])
        result = program.op(f"tensor.generate {{\n{lines}\n}} : tensor<1xi32>")
    else:
        program.lines += writer.mlir
        result = program.op(f"tensor.from_elements %{total} : tensor<1xi32>")
    program.expect(f"seed {seed}, on {place}", result, [1], "i32", [values[total]])


def main() -> None:
    given = options()
    for first in range(0, 600 if given.thorough else SEEDS_AT_ONCE, SEEDS_AT_ONCE):
        program = Program()
        program.lines.append("%zero = arith.constant 0 : index")
        for seed in range(first, first + SEEDS_AT_ONCE):
            add_case(program, seed)
        program.check(given)


if __name__ == "__main__":
    main()
