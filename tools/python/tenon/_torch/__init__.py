"""The PyTorch frontend.

Both of its doors, `backend` for `torch.compile` and `exported` for `tenon.compile`, have PyTorch trace a graph of ATen
ops without mutation, using `decompositions`. `to_onnx` hands that to the translator of PyTorch's ONNX exporter, and
the plugin `input_onnx` reads the outcome. The exporter's public function would trace the graph twice more, and cannot
take the sizes that `torch.compile` passes as arguments. So this uses private names of one release of PyTorch.
"""

import importlib.util

if missing := [name for name in ("torch", "onnx", "onnxscript") if not importlib.util.find_spec(name)]:
    raise ImportError(f"this part of Tenon needs {' and '.join(missing)}: pip install 'tenon[torch]'")
