"""Random chains of ops on shapes, whose sizes Tenon holds as polynomials and reasons about.

`TENON_ONNX_SEEDS=FIRST:END` tries other chains.
"""

import contextlib
import os
import random

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import tenon

from .models import FIRST, LAST, arguments, assert_agree, compiled, parse, results, session

SEEDS = range(*map(int, os.environ.get("TENON_ONNX_SEEDS", "0:30").split(":")))
INPUTS = "int32[a,b] t0, int32[c] t1, int32[d,1,b] t2"
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)
STEPS = 14
MOST_ELEMENTS = 2000


class Chain:
    """Each step is a method that adds nodes, and gives the name of a tensor or of a size."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.sizes = [], []
        self.ranks = {"t0": 2, "t1": 1, "t2": 3}
        self.example = [self.random.randint(1, 5) for _ in range(4)]

    def node(self, op, *inputs):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {op}({', '.join(map(str, inputs))})")
        return name

    def model(self, outputs):
        copies = [f"y{at} = Identity({name})" for at, name in enumerate(outputs)]
        return parse(INPUTS, "\n".join(self.nodes + copies))

    def grow(self):
        """Adds a step if it is valid for the example's sizes."""
        moves = [self.slice, self.slice, self.reshape, self.expand, self.pad, self.concat, self.gather, self.range]
        moves += [self.broadcast, self.broadcast, self.tile, self.branch, self.loop, self.arithmetic, self.arithmetic]
        length, move = len(self.nodes), self.random.choice(moves)
        name = move()
        if move == self.arithmetic:
            return self.sizes.append(name)
        with contextlib.suppress(*REFUSALS):
            model = self.model([name])
            [result] = session(model).run(None, arguments(model, self.example))
            if result.size <= MOST_ELEMENTS and 0 < result.ndim <= 4:
                self.ranks[name] = result.ndim
                return None
        del self.nodes[length:]

    def tensor(self):
        """A tensor, more often a recent one, and one of its axes."""
        names = list(self.ranks)
        name = self.random.choice(names + names[-2:] * 2)
        return name, self.random.randrange(self.ranks[name])

    def size_of(self, name, axis):
        return self.node("Gather", self.node("Shape", name), [axis])

    def size(self):
        """A tensor of one integer."""
        kind = self.random.random()
        if kind < 0.3:
            return [self.random.randint(-4, 5)]
        return self.random.choice(self.sizes) if kind < 0.65 and self.sizes else self.size_of(*self.tensor())

    def natural(self):
        return self.node("Max", self.size(), [0]) if self.random.random() < 0.5 else self.size()

    def condition(self):
        return self.node(self.random.choice(["Less", "Equal", "GreaterOrEqual"]), self.size(), self.size())

    def arithmetic(self):
        op = self.random.choice(["Add", "Sub", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Mod<fmod=1>", "Where", ""])
        if op.startswith(("Div", "Mod")):
            divisor = self.random.choice([[2], [3], [-2], self.node("Max", self.size(), [1])])
            return self.node(op, self.size(), divisor)
        if op == "Where":
            return self.node(op, self.condition(), self.size(), self.size())
        if op:
            return self.node(op, self.size(), self.size())
        # By way of a float, a size becomes data.
        op = self.random.choice(["Neg", "Abs", "Cast<to=1>", "Cast<to=1>", "Cast<to=6>"])
        return self.node("Cast<to=7>", self.node(op, self.size()))

    def slice(self):
        (x, axis), step = self.tensor(), self.random.choice([1, 1, 1, 2, 3, -1, -1, -2, 2**40, -(2**40)])
        start = self.random.choice([self.size(), self.size(), [0], [-1], [LAST], [FIRST]])
        # Going backwards, ONNX Runtime takes the greatest end for the least, against the specification.
        end = self.random.choice([self.size(), self.size(), [LAST if step > 0 else FIRST], [99], [-99]])
        return self.node("Slice", x, start, end, [axis], [step])

    def reshape(self):
        x, _ = self.tensor()
        shape = [self.size_of(x, axis) for axis in range(self.ranks[x])]
        self.random.shuffle(shape)
        kind = self.random.randrange(4)
        if kind == 0 and len(shape) > 1:
            shape[:2] = [self.node("Mul", *shape[:2])]
        elif kind == 1:
            shape[:1] = [self.node("Div", shape[0], [2]), [2]]
        elif kind == 2:
            shape = [[-1], self.node("Max", self.size(), [1])]
        else:
            shape[0] = self.node("Max", self.size(), [0])
        return self.node("Reshape<allowzero=1>", x, self.node("Concat<axis=0>", *shape))

    def expand(self):
        shape = [self.random.choice([[1], self.natural()]) for _ in range(self.random.randint(1, 3))]
        return self.node("Expand", self.tensor()[0], self.node("Concat<axis=0>", *shape))

    def pad(self):
        x, axis = self.tensor()
        # ONNX Runtime lets no end cut off more than there is.
        cut = self.node("Max", self.size(), self.node("Neg", self.size_of(x, axis)))
        amounts = self.random.sample([cut, self.node("Abs", self.size())], 2)
        return self.node("Pad", x, self.node("Concat<axis=0>", *amounts), '""', [axis])

    def concat(self):
        x, axis = self.tensor()
        other = self.random.choice([name for name, rank in self.ranks.items() if rank == self.ranks[x]])
        # ONNX Runtime does not check the shape of an empty part, so it also gets parts that are not empty.
        larger = [self.node("ConstantOfShape", self.node("Add", self.node("Shape", part), 1)) for part in (x, other)]
        self.node(f"Concat<axis={axis}>", *larger)
        return self.node(f"Concat<axis={axis}>", x, other)

    def positions(self):
        ends = [self.node("Squeeze", self.size(), [0]) for _ in range(2)]
        return self.node("Range", *ends, self.random.choice([1, 1, 2, -1, -3]))

    def range(self):
        return self.node("Cast<to=6>", self.positions())

    def gather(self):
        x, axis = self.tensor()
        indices = self.random.choice([self.positions, self.size])()
        return self.node(f"Gather<axis={axis}>", x, self.node("Add", indices, self.random.choice([[0], self.size()])))

    def broadcast(self):
        return self.node(self.random.choice(["Add", "Sub"]), self.tensor()[0], self.tensor()[0])

    def tile(self):
        x, axis = self.tensor()
        repeats = [self.natural() if other == axis else [1] for other in range(self.ranks[x])]
        return self.node("Tile", x, self.node("Concat<axis=0>", *repeats))

    def subgraph(self, x):
        """The nodes of a step that keeps the rank of `x`, and its result."""
        length, ranks = len(self.nodes), self.ranks
        self.ranks = {name: rank for name, rank in ranks.items() if rank == ranks.get(x, 1) and name != x}
        self.ranks[x] = ranks.get(x, 1)
        result = self.random.choice([self.slice, self.pad, self.concat, self.broadcast])()
        text, self.ranks = " ".join(self.nodes[length:]), ranks
        self.nodes[length:] = [""] * (len(self.nodes) - length)
        return text, result

    def branch(self):
        (x, _), condition = self.tensor(), self.condition()
        arms = [f"g () => ({result}) {{ {text} }}" for text, result in (self.subgraph(x), self.subgraph(x))]
        return self.node(f"If<then_branch = {arms[0]}, else_branch = {arms[1]}>", condition)

    def loop(self):
        count, x = self.node("Min", self.size(), [3]), self.node("Reshape", self.tensor()[0], [-1])
        self.sizes.append("trip")
        text, result = self.subgraph("state")
        self.sizes.pop()
        nodes = f"d = Identity(c) trip = Unsqueeze(i, [0]) {text}"
        body = f"g (int64 i, bool c, int32[?] state) => (bool d, {result}) {{ {nodes} }}"
        return self.node(f"Loop<body = {body}>", count, '""', x)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_agrees_with_onnx_runtime(seed):
    chain = Chain(seed)
    for _ in range(STEPS):
        chain.grow()
    tensors = list(chain.ranks)
    shapes = chain.node("Concat<axis=0>", *(chain.node("Shape", name) for name in tensors), *chain.sizes)
    model = chain.model([shapes, *tensors[-3:]])
    print(*filter(None, chain.nodes), sep="\n")
    reference, main = session(model), compiled(model)

    nearby = [[chain.random.choice([size, size, 0, 1, size + 1, 7]) for size in chain.example] for _ in range(24)]
    for sizes in [chain.example, *nearby]:
        given = arguments(model, sizes, **dict.fromkeys(["t0", "t1", "t2"], distinct))
        try:
            expected = reference.run(None, given)
        except REFUSALS:
            # It refuses some empty tensors that are valid, so Tenon need not fail too, but must survive.
            with contextlib.suppress(tenon.Error):
                main(**given)
        else:
            assert_agree(model, given, results(main, given), expected)


def distinct(random, shape, sizes):
    return random.permutation(np.prod(shape)).reshape(shape) + 1
