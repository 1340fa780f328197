"""Write the binary files of this folder from its programs. It needs JAX."""

from pathlib import Path

from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

FOLDER = Path(__file__).parent
VERSIONS = {"portable": ["1.0.0", "1.17.0"], "recent": ["1.17.0"]}

with make_ir_context():
    for name, versions in VERSIONS.items():
        text = (FOLDER / f"{name}.mlir").read_text()
        with (FOLDER / f"{name}.mlirbc").open("wb") as file:
            ir.Module.parse(text).operation.write_bytecode(file)
        for version in versions:
            artifact = stablehlo.serialize_portable_artifact(ir.Module.parse(text), version, True)
            (FOLDER / f"{name}-{version}.vhlo").write_bytes(artifact)

# JAX's context lacks the quant dialect.
artifact = stablehlo.serialize_portable_artifact_str((FOLDER / "quantized.mlir").read_text(), "1.17.0")
(FOLDER / "quantized-1.17.0.vhlo").write_bytes(artifact)
