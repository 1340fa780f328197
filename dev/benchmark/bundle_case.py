"""Running one archive of the bundle for GPUs, and judging its results. It needs only Python 3.9."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import random
import signal
import subprocess
import tempfile
import time
import zipfile
from array import array
from pathlib import Path
from typing import Any
from urllib.parse import quote

RUNNER = Path(__file__).resolve().with_name("tenon-run")
# NumPy's name for each type of an argument, and the code in `array` for each type of a result.
TYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
    "i8": "int8",
    "ui8": "uint8",
    "i1": "bool",
}
CODES = {"f32": "f", "i32": "i", "i1": "b"}
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
REPEATS = 3

Record = dict[str, Any]


class Failure(Exception):
    """An engine refused a case, crashed or hung on it, or got it wrong."""


# On a GPU, no command of the check takes this long.
HUNG_SECONDS = 20


class OutOfTime(Exception):
    """The time for this part of the check is over, which says nothing against the case."""


class Clock:
    """Bounds each command by its own limit, and by the end of the current part of the check."""

    def __init__(self, command_seconds: float) -> None:
        self.command_seconds, self.end = command_seconds, math.inf

    def allowed(self) -> float:
        left = self.end - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return min(left, self.command_seconds)

    def overrun(self, allowed: float) -> Exception:
        """A command that the end of its part has cut short counts as hung too, if it had long enough."""
        is_hung = allowed >= min(self.command_seconds, HUNG_SECONDS)
        return Failure(f"no answer in {allowed:.3g} s") if is_hung else OutOfTime()

    def call(self, *command: object, folder: Path | None = None) -> str:
        """What a command prints. That goes through files, since a process that hangs in a driver may never close them."""
        allowed = self.allowed()
        with (
            tempfile.TemporaryFile("w+", errors="replace") as out,
            tempfile.TemporaryFile("w+", errors="replace") as err,
        ):
            process = subprocess.Popen(
                list(map(str, command)), cwd=folder, stdout=out, stderr=err, start_new_session=True
            )
            try:
                status = process.wait(allowed)
            except subprocess.TimeoutExpired:
                raise self.overrun(allowed) from None
            finally:
                stop(process)
            out.seek(0)
            err.seek(0)
            printed, complaints = out.read(), err.read()
        if status:
            ending = f"ended by signal {-status}" if status < 0 else f"exit {status}"
            lines = [
                line for line in (complaints + printed).splitlines() if line.strip() and not line.startswith("EXEC")
            ]
            raise Failure(f"{ending}: {' / '.join(lines[:6])[:600]}")
        return printed


def stop(process: subprocess.Popen) -> None:
    """Ends a process that leads a session, with its children. One that is stuck in a driver is left behind."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(2)


def seeded(count: int, seed: int, levels: bytes) -> bytearray:
    """The bytes of `count` elements, each of which is one of 256 `levels`, picked by a random byte."""
    width = len(levels) // 256
    picks, data = random.Random(seed).randbytes(count), bytearray(width * count)
    for byte in range(width):
        data[byte::width] = picks.translate(levels[byte::width])
    return data


def unpacked(archive: Path, scratch: Path, clock: Clock) -> Case:
    """The case in its folder under `scratch`, where it stays for the later parts of the check."""
    clock.allowed()
    folder = scratch / archive.parent.name / archive.stem
    try:
        if not folder.exists():
            with zipfile.ZipFile(archive) as files:
                files.extractall(partial := folder.with_suffix(".part"))
            partial.rename(folder)
        return Case(folder, clock)
    except (OSError, zipfile.BadZipFile) as why:
        raise Failure(f"cannot unpack {archive.name}: {why}") from None


def meta_of(archive: Path) -> Record:
    try:
        with zipfile.ZipFile(archive) as files:
            return dict(json.loads(files.read("meta.json")))
    except (OSError, zipfile.BadZipFile):
        # Unpacking it will say why.
        return {}


class Case:
    """An archive in a folder, with its arguments made."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder, self.clock = folder, clock
        self.meta: Record = json.loads((folder / "meta.json").read_text())
        self.on_cpu: list[array] | None = None
        self.flags: list[str] = self.meta.get("flags", [])
        for index, tensor in enumerate(self.meta.get("inputs", [])):
            levels = folder / f"levels{index}.bin"
            if levels.exists():
                (folder / f"input{index}.bin").write_bytes(
                    seeded(math.prod(tensor["shape"]), index, levels.read_bytes())
                )
                levels.unlink()
            self.flags.append(f"--input={'x'.join([*map(str, tensor['shape']), tensor['type']])}=@input{index}.bin")
        self.flags += [f"--output=@output{index}.bin" for index in range(len(self.meta.get("outputs", [])))]

    def run(self, device: str, module: str = "module.tnm", under: tuple[str, ...] = ()) -> list[array]:
        """The results of one call."""
        self.clock.call(*under, RUNNER, "run", module, f"--device={device}", *self.flags, folder=self.folder)
        return self.results()

    def bench(self, device: str, seconds: float, module: str = "module.tnm", *flags: str) -> tuple[float, Record]:
        """The best mean time of a call, and all that tenon-run says. It leaves the results of a replayed call."""
        flags += (f"--benchmark_repetitions={REPEATS}", f"--benchmark_min_time={seconds}s", "--benchmark_format=json")
        printed = self.clock.call(
            RUNNER, "bench", module, f"--device={device}", *self.flags, *flags, folder=self.folder
        )
        try:
            # A driver or its layers may print before and after it.
            said = json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]
        except ValueError:
            raise Failure(f"tenon-run printed no times: {printed[:200]}") from None
        rows = [row for row in said["benchmarks"] if row["run_type"] == "iteration"]
        return min(row["real_time"] * SECONDS[row["time_unit"]] for row in rows), said

    def results(self) -> list[array]:
        tensors = enumerate(self.meta.get("outputs", []))
        return [array(CODES[it["type"]], (self.folder / f"output{index}.bin").read_bytes()) for index, it in tensors]

    def check_repeatable(self, results: list[array], device: str) -> None:
        """Every call on a device must give the bits of its first."""
        digest = hashlib.sha256(b"".join(results)).hexdigest()
        first = self.folder / f"first.{quote(device, safe='')}"
        if not first.exists():
            first.write_text(digest)
        elif first.read_text() != digest:
            raise Failure("a repeated call gives other results than the first")

    def check(self, results: list[array]) -> None:
        for index, (got, tensor) in enumerate(zip(results, self.meta["outputs"])):
            sample = array(got.typecode, (self.folder / f"expected{index}.bin").read_bytes())
            self.compare(index, got[:: tensor["stride"]], sample, tensor["stride"], "JAX", 1)
            if self.on_cpu:
                # Either may be off by the tolerance.
                self.compare(index, got, self.on_cpu[index], 1, "the CPU", 2)

    def compare(self, index: int, got: array, wanted: array, stride: int, source: str, slack: int) -> None:
        if len(got) != len(wanted):
            raise Failure(f"result {index} has the wrong size")
        slack = slack if got.typecode == "f" else 0
        rtol, atol = slack * self.meta["rtol"], slack * self.meta["outputs"][index]["atol"]
        for at, (x, y) in enumerate(zip(got, wanted) if got != wanted else ()):
            if not (x == y or (math.isfinite(y) and abs(x - y) <= atol + rtol * abs(y))):
                raise Failure(f"result {index} has {x:.9g} at {at * stride}, where {source} has {y:.9g}")
