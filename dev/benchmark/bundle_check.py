"""Check and time Tenon's compiled workloads on this machine, beside JAX if that is installed.

    python3 check.py                     every workload, on the CPU and on each kind of GPU that is present
    python3 check.py matmul minilm       those whose name matches one of these expressions
    python3 check.py --devices cuda://1  on these devices only

It needs only Python 3.9 or later. A sample of each result is compared with what JAX gave on a CPU, and a GPU's whole
result with that of Tenon on this CPU. A time is the best of five means, in milliseconds. By default XLA rounds the
operands of f32 products to TF32 on a GPU, which Tenon never does, so XLA is also timed at full precision.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from array import array
from pathlib import Path
from statistics import NormalDist, geometric_mean
from typing import Any

HERE = Path(__file__).resolve().parent
CPU = "local-task"
PEERS = ("xla-f32", "xla")
# The code of each element type in `array` and in NumPy.
CODES = {"f32": "f", "i32": "i", "i1": "b"}
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
REPEATS = 5

Record = dict[str, Any]


class Failure(Exception):
    """An engine refused the workload, crashed on it or got it wrong."""


def seeded(count: int, seed: int, mean: float, deviation: float) -> bytearray:
    """The bytes of `count` f32 values: each is one of 256 quantiles of a normal distribution, picked by a random byte."""
    # Rounding keeps the last bits of the C library's logarithm out of the values.
    quantiles = (round(NormalDist().inv_cdf((level + 0.5) / 256), 9) for level in range(256))
    levels = array("f", (mean + deviation * quantile for quantile in quantiles)).tobytes()
    picks, data = random.Random(seed).randbytes(count), bytearray(4 * count)
    for byte in range(4):
        data[byte::4] = picks.translate(levels[byte::4])
    return data


def spelled(tensor: Record) -> str:
    return "x".join([*map(str, tensor["shape"]), tensor["type"]])


class Workload:
    """One archive of the bundle, unpacked, with its arguments made."""

    def __init__(self, archive: Path, folder: Path) -> None:
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
        self.folder = folder
        self.meta: Record = json.loads((folder / "meta.json").read_text())
        self.flags = [f"--module={folder}/module.tnm"]
        for index, tensor in enumerate(self.meta["inputs"]):
            path = folder / f"input{index}.bin"
            if "seeded" in tensor:
                path.write_bytes(seeded(math.prod(tensor["shape"]), *tensor["seeded"]))
            self.flags.append(f"--input={spelled(tensor)}=@{path}")

    def call(self, command: str, device: str, *flags: str) -> tuple[str, list[array]]:
        """What a command of tenon-run prints, and the results."""
        paths = [self.folder / f"output{index}.bin" for index in range(len(self.meta["outputs"]))]
        printed = tenon(command, *self.flags, f"--device={device}", *flags, *(f"--output=@{path}" for path in paths))
        codes = [CODES[tensor["type"]] for tensor in self.meta["outputs"]]
        return printed, [array(code, path.read_bytes()) for code, path in zip(codes, paths)]

    def check(self, results: list[array], on_cpu: list[array] | None) -> None:
        for index, (got, tensor) in enumerate(zip(results, self.meta["outputs"])):
            sample = array(got.typecode, (self.folder / f"expected{index}.bin").read_bytes())
            self.compare(index, got[:: tensor["stride"]], sample, tensor["stride"], "JAX", 1)
            if on_cpu:
                # Either may be off by the tolerance.
                self.compare(index, got, on_cpu[index], 1, "the CPU", 2)

    def compare(self, index: int, got: array, wanted: array, stride: int, source: str, slack: int) -> None:
        if len(got) != len(wanted):
            raise Failure(f"result {index} has the wrong size")
        slack = slack if got.typecode == "f" else 0
        rtol, atol = slack * self.meta["rtol"], slack * self.meta["outputs"][index]["atol"]
        for at, (x, y) in enumerate(zip(got, wanted) if got != wanted else ()):
            if not (abs(x - y) <= atol + rtol * abs(y) or x == y):
                raise Failure(f"result {index} has {x:.9g} at {at * stride}, where {source} has {y:.9g}")

    def time(self, device: str, seconds: float, first: list[array]) -> float:
        """A GPU replays a recording of a later call, which must give the same bits as the `first`."""
        flags = [f"--benchmark_repetitions={REPEATS}", f"--benchmark_min_time={seconds}s", "--benchmark_format=json"]
        printed, results = self.call("bench", device, *flags)
        if [result.tobytes() for result in results] != [result.tobytes() for result in first]:
            raise Failure("a repeated call gives other results than the first")
        rows = [row for row in json.loads(printed)["benchmarks"] if row["run_type"] == "iteration"]
        return float(min(row["real_time"] * SECONDS[row["time_unit"]] for row in rows))


def call(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure((done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1])
    return done.stdout


def tenon(*arguments: str) -> str:
    return call(HERE / "tenon-run", *arguments)


def present_devices() -> list[str]:
    """Lists the devices, and gives the first of each kind."""
    listing = tenon("run", "--list_devices")
    print(listing)
    return [name for name in (CPU, "cuda", "vulkan") if re.search(rf"^{name}://0", listing, re.MULTILINE)]


def time_peer(folder: Path, peer: str, seconds: float) -> float:
    """XLA on JAX's default device. The program is StableHLO, so neither the models' code nor its libraries are needed."""
    import jax
    import jax.extend
    import numpy as np

    # This loads the routines that factorisations call.
    jax.numpy.linalg.cholesky(jax.numpy.eye(2)).block_until_ready()
    backend, meta = jax.extend.backend.get_backend(), json.loads((folder / "meta.json").read_text())
    text = (folder / f"{peer}.{'cpu' if backend.platform == 'cpu' else 'cuda'}.mlir").read_text()
    is_recent = hasattr(backend, "compile_and_load")
    program = backend.compile_and_load(text, backend.devices()[:1]) if is_recent else backend.compile(text)
    arguments = []
    for index, tensor in enumerate(meta["inputs"]):
        data = np.fromfile(folder / f"input{index}.bin", CODES[tensor["type"]].replace("b", "?"))
        arguments.append(jax.device_put(data.reshape(tensor["shape"])))
    jax.block_until_ready(program.execute(arguments))
    means = []
    for _ in range(REPEATS):
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds or not calls:
            program.execute(arguments)[0].block_until_ready()
            calls += 1
        means.append(elapsed / calls)
    return min(means)


def peers() -> tuple[str, ...]:
    try:
        print(
            "JAX", call(sys.executable, "-c", "import jax; print(jax.__version__, 'on', jax.devices()[0].device_kind)")
        )
    except Failure:
        print("JAX is not installed, so XLA is left out.\n")
        return ()
    return PEERS


def measure(workload: Workload, engines: list[str], seconds: float) -> tuple[dict[str, float], dict[str, str]]:
    """The times of the engines that are right, and why the others are not."""
    times, failures, on_cpu = {}, {}, None
    for engine in engines:
        try:
            if engine in PEERS:
                # In a process of its own, which gives the GPU's memory back.
                command = [sys.executable, __file__, "--peer", workload.folder, engine, f"--seconds={seconds}"]
                times[engine] = float(call(*command).split()[-1])
                continue
            results = workload.call("run", engine)[1]
            workload.check(results, on_cpu)
            on_cpu = results if engine == CPU else on_cpu
            times[engine] = workload.time(engine, seconds, results) if seconds else math.nan
        except Failure as failure:
            failures[engine] = str(failure)
    return times, failures


def summarize(report: Record, devices: list[str]) -> None:
    for device in devices:
        right = sum(device in row["seconds"] for row in report.values())
        print(f"{device}: {right} of {len(report)} right")
        for peer in PEERS:
            for group in sorted({row["group"] for row in report.values()}):
                rows = [row["seconds"] for row in report.values() if row["group"] == group]
                if ratios := [row[peer] / row[device] for row in rows if peer in row and device in row]:
                    print(f"  {group}s: {geometric_mean(ratios):.2f} times as fast as {peer}, worst {min(ratios):.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--devices", type=lambda text: text.split(","), help="as for tenon-run's --device")
    parser.add_argument("--seconds", type=float, default=0.1, help="the least for one mean; 0 only checks")
    parser.add_argument("--no-jax", action="store_true")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        print(time_peer(Path(options.peer[0]), options.peer[1], options.seconds))
        return 0
    archives = [path for path in sorted(HERE.glob("*.zip")) if any(re.search(p, path.stem) for p in options.patterns)]
    if not archives:
        parser.error("no workload of the bundle matches")
    try:
        present = present_devices()
    except (Failure, OSError) as why:
        sys.exit(f"error: tenon-run does not start here: {why}")
    devices = options.devices or present
    engines = [*devices, *(peers() if options.seconds and not options.no_jax else ())]

    print(f"{'':17}" + "".join(f"{engine:>12}" for engine in engines))
    report: Record = {}
    for archive in archives:
        with tempfile.TemporaryDirectory() as folder:
            workload = Workload(archive, Path(folder))
            times, failures = measure(workload, engines, options.seconds)
        cells = ("FAILED" if e in failures else f"{times[e] * 1e3:.4f}" if options.seconds else "ok" for e in engines)
        notes = "".join(f"  [{engine}: {why}]" for engine, why in failures.items())
        print(f"{archive.stem:17}{''.join(f'{cell:>12}' for cell in cells)}{notes}", flush=True)
        seconds = {engine: value if options.seconds else None for engine, value in times.items()}
        report[archive.stem] = {"group": workload.meta["group"], "seconds": seconds, "failures": failures}
        if options.json:
            options.json.write_text(json.dumps(report, indent=1))
    summarize(report, devices)
    if devices == [CPU] and not options.devices:
        sys.exit("error: no GPU was found")
    return int(any(device in row["failures"] for row in report.values() for device in devices))


if __name__ == "__main__":
    sys.exit(main())
