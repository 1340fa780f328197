"""Ctrl-C, a full disk, a fork, many threads, many calls and guard pages."""

import ctypes
import gc
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from tenon import _cache

# For a longer soak, set it to a million.
CALLS = int(os.environ.get("TENON_SOAK_CALLS", "6000"))

# A loop over a scalar becomes one kernel, and one over 100 elements stays on the host. Both end only if `step` is positive.
LOOP = """
func.func @main(%step: tensor<f32>) -> tensor<Nxf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<Nxf32>
  %end = stablehlo.constant dense<12288.0> : tensor<1xf32>
  %steps = stablehlo.broadcast_in_dim %step, dims = [] : (tensor<f32>) -> tensor<Nxf32>
  %last = stablehlo.while(%x = %zeros) : tensor<Nxf32> cond {
    %first = stablehlo.slice %x [0:1] : (tensor<Nxf32>) -> tensor<1xf32>
    %less = stablehlo.compare LT, %first, %end : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
    %goes_on = stablehlo.reshape %less : (tensor<1xi1>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %next = stablehlo.add %x, %steps : tensor<Nxf32>
    stablehlo.return %next : tensor<Nxf32>
  }
  return %last : tensor<Nxf32>
}
"""

SOAKED = """
func.func @fixed(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.negate %a : tensor<4xi32>
  return %0 : tensor<4xi32>
}
func.func @free(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %0 = stablehlo.subtract %a, %b : tensor<?xi32>
  return %0 : tensor<?xi32>
}
"""


@pytest.fixture(scope="module", params=["local-task", "local-sync", "vulkan", "cuda"])
def soaked(request: pytest.FixtureRequest) -> tenon.Module:
    if not tenon._native.devices(request.param):
        pytest.skip(f"there is no {request.param} device")
    return tenon.compile(SOAKED, request.param)


@pytest.fixture(scope="module")
def weighty() -> tuple[bytes, np.ndarray]:
    """A module that is large enough to be mapped, and what it gives for zeros."""
    weights = np.arange(300_000, dtype=np.int32)
    source = f"""func.func @main(%x: tensor<300000xi32>) -> tensor<300000xi32> {{
      %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : tensor<300000xi32>
      %y = stablehlo.add %x, %w : tensor<300000xi32>
      return %y : tensor<300000xi32>
    }}"""
    return bytes(tenon.compile(source)), weights


@pytest.fixture
def ctrl_c() -> Iterator[None]:
    """Lets it work even if the tests run in the background, where it is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def call_each(module: tenon.Module, number: int) -> None:
    """Three calls: of static shape, of dynamic shape, and one that fails."""
    x = np.full(1 + number % 700, number, np.int32)
    assert module.fixed(np.full(4, number, np.int32))[3] == -number
    assert module.free(x + x, x)[-1] == number
    try:
        module.free(x, x[1:]) if number % 2 else module.fixed(x[:1])
    except (tenon.ExecutionError, ValueError):
        return
    raise AssertionError("the sizes disagree")


def footprint() -> np.ndarray:
    """The bytes that malloc has handed out, Python's objects, and the open files."""

    class Usage(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Usage
    gc.collect()
    fields = mallinfo().fields
    return np.array([fields[4] + fields[7], sys.getallocatedblocks(), len(os.listdir("/proc/self/fd"))])


def in_child(work: Callable[[], None]) -> None:
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("length", [1, 100])
def test_ctrl_c_ends_an_endless_loop(length: int) -> None:
    loop = tenon.compile(LOOP.replace("Nx", f"{length}x")).main
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        loop(0.0)
    assert [loop(step)[0] for step in (1.0, 3.0, 5.0)] == [12288, 12288, 12290]


def test_calls_and_loads_leak_nothing(soaked: tenon.Module) -> None:
    device = soaked.fixed.device
    # A GPU's queue fills its store of recordings first, and is slower.
    rounds = CALLS // (3 if device.startswith("local") else 30)

    def work(first: int) -> None:
        for number in range(first, first + rounds):
            call_each(soaked, number)
        for number in range(rounds // 100):
            call_each(tenon.load(bytes(soaked), device), number)

    work(0)
    before = footprint()
    work(0)
    assert (footprint() - before < [32_000, 100, 1]).all()


def test_threads_share_a_module(soaked: tenon.Module) -> None:
    with ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(lambda number: call_each(soaked, number), range(120)))) == 120


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_a_fork_calls_or_is_refused(soaked: tenon.Module) -> None:
    device, done = soaked.fixed.device, threading.Event()
    spare = [tenon.load(bytes(soaked), device)]
    call_each(spare[0], 1)

    def keep_calling() -> None:
        while not done.is_set():
            call_each(soaked, 2)

    def work() -> None:
        spare.clear()
        for module in (lambda: soaked, lambda: tenon.load(bytes(soaked), device)):
            if device.startswith("local"):
                call_each(module(), 3)
            else:
                with pytest.raises(tenon.DeviceError, match="after a fork"):
                    call_each(module(), 3)

    caller = threading.Thread(target=keep_calling)
    caller.start()
    try:
        in_child(work)
    finally:
        done.set()
        caller.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_mapped_module_outlives_its_file_also_in_a_child(weighty: tuple[bytes, np.ndarray], tmp_path: Path) -> None:
    (file, weights), path = weighty, tmp_path / "model.tnm"
    zeros = np.zeros_like(weights)
    path.write_bytes(file)
    module = tenon.load(path)
    assert str(path) in Path("/proc/self/maps").read_text()
    shutil.copy(__file__, path)
    assert (module.main(zeros) == weights).all()

    path.write_bytes(file)
    module = tenon.load(path)

    def work() -> None:
        modules = [module, tenon.load(path)]
        os.truncate(path, 0)
        assert all((each.main(zeros) == weights).all() for each in modules)
        call_each(tenon.compile(SOAKED), 5)

    in_child(work)
    assert (module.main(zeros) == weights).all()


def test_a_full_disk_spares_the_old_module_and_the_cache(
    weighty: tuple[bytes, np.ndarray], tmp_path: Path, cache: Path
) -> None:
    module, path = tenon.load(weighty[0]), tmp_path / "model.tnm"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            module.save(path)
        with pytest.warns(RuntimeWarning, match="cannot keep modules"):
            assert _cache.fetch("digest", [], None, lambda: module._file) is module._file
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"
    assert sorted(tmp_path.rglob("*")) == [cache, path]


def test_state_and_weights_stay_within_guard_pages() -> None:
    """The mode is chosen when the CPU is first opened, so these tests run again in a process of their own."""
    files = [
        Path(__file__).with_name(f"test_{name}.py") for name in ("buffers", "donation", "host_functions", "parameters")
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not vulkan and not cuda", *files]
    run = subprocess.run(
        command, env=os.environ | {"TENON_GUARD_PAGES": "1"}, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_a_result_that_is_too_large_is_a_memory_error() -> None:
    iota = tenon.compile("""func.func @main(%shape: tensor<2xi32>) -> tensor<?x?xf32> {
      %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<2xi32>) -> tensor<?x?xf32>
      return %0 : tensor<?x?xf32>
    }""").main
    with pytest.raises(MemoryError, match="result 0: cannot allocate"):
        iota(np.array([1 << 22, 1 << 22], np.int32))
    assert iota(np.array([2, 1], np.int32)).tolist() == [[0], [1]]
