"""Lists the ops of MLIR's dialects for tensor programs that no test runs, and that are in none of the given files."""

import re
import sys
from pathlib import Path

import control_flow
import scalar_ops
import tensor_ops
from program import Program

DIALECTS = ["Arith", "Complex", "Linalg", "Math", "SCF", "Tensor", "UB"]


def main() -> None:
    headers, *files = map(Path, sys.argv[1:])
    declared = {
        name
        for dialect in DIALECTS
        for header in (headers / "mlir/Dialect" / dialect / "IR").glob("*Ops.h.inc")
        for name in re.findall(r'getOperationName\(\) \{\s*return ::llvm::StringLiteral\("(.*?)"\)', header.read_text())
    }
    program = Program()
    for seed in range(control_flow.SEEDS_AT_ONCE):
        control_flow.add_case(program, seed)
    program.constant(1j, "complex<f32>")
    cases = tensor_ops.build("static", reductions=[])
    tensor_ops.elementwise(cases)
    texts = program.lines + cases.lines + [f"linalg.{name}" for name in tensor_ops.REDUCTIONS]
    texts += [case.name for case in scalar_ops.usual_cases()]
    tested = set(re.findall(r"[a-z]+\.[a-z0-9_.]+", " ".join(texts + [file.read_text() for file in files])))
    print(len(declared), "ops; not tested:", sorted(declared - tested))


if __name__ == "__main__":
    main()
