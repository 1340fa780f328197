"""What the tests share. `cargo xtask test package` runs them on the development build."""

import os
from pathlib import Path

import pytest

import tenon

os.environ["JAX_PLATFORMS"] = "cpu"
# A development build has the stand-in for libcuda beside it.
if (stand_in := Path(tenon._native.__file__).resolve().with_name("libtenon_cuda_stand_in.so")).exists():
    os.environ.setdefault("TENON_CUDA_LIBRARY", str(stand_in))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """No test sees the user's cache, or another test's."""
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def present(driver):
    if not tenon._native.devices(driver):
        pytest.skip(f"there is no {driver} device")
    return driver


@pytest.fixture(params=["local-task", "vulkan", "cuda"])
def device(request):
    return present(request.param)


@pytest.fixture(params=["vulkan", "cuda"])
def gpu(request):
    return present(request.param)


@pytest.fixture(params=["local-task", "vulkan"])
def run(request):
    """Runs a JAX function with no flags, on each kind of device. `shapes` makes sizes dynamic, as in `"n, 8"`."""
    import jax

    present(request.param)

    def run(function, *arguments, shapes=None):
        specs = jax.export.symbolic_args_specs(arguments, shapes)
        return tenon.compile(jax.export.export(jax.jit(function))(*specs), request.param).main(*arguments)

    run.device = request.param
    return run


@pytest.fixture(scope="session")
def program():
    return """
    func.func @main(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %0 = stablehlo.subtract %a, %b : tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }
    func.func @save(%a: tensor<?xi32>, %b: tensor<i8>) -> (tensor<?xi32>, tensor<i8>) {
      %0 = stablehlo.negate %a : tensor<?xi32>
      return %0, %b : tensor<?xi32>, tensor<i8>
    }
    func.func @nothing() { return }
    """


@pytest.fixture(scope="session")
def module(program):
    return tenon.compile(program)


@pytest.fixture
def compilations(monkeypatch):
    """The flags of each compilation so far."""
    seen, real = [], tenon._native.compile

    def compile(inputs, functions, flags):
        seen.append(flags)
        return real(inputs, functions, flags)

    monkeypatch.setattr(tenon._native, "compile", compile)
    return seen
