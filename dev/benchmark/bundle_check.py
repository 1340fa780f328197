"""Check and time Tenon on this machine's GPUs, and write report.md.

    python3 check.py                     everything, on each kind of GPU that is present
    python3 check.py matmul minilm       only the workloads whose name matches one of these expressions
    python3 check.py --devices cuda://1  on these devices only

It needs only Python 3.9 or later, and uses JAX and NVIDIA's compute-sanitizer if they are installed. It goes on after a
failure or a hang, and ends in time by skipping what is left of a part.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

import bundle_report
from bundle_case import RUNNER, Case, Clock, Failure, OutOfTime, Record, meta_of, unpacked
from bundle_peer import PEERS, Peer

HERE = Path(__file__).resolve().parent
CPU = "local-task"
# The parts in order, each with the share of the whole time by which it must have ended.
PARTS = {"conformance": 0.1, "workloads": 0.3, "times": 0.5, "xla": 0.75, "sanitizer": 0.85, "tilings": 1.0}
CHECKED_TOGETHER = 12
COMPILED_TOGETHER = 8
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")

# What a part does with one case on one engine.
Work = Callable[[Case, str], None]


def attempt(work: Work, engines: list[str], scratch: Path, clock: Clock, archive: Path) -> list[Exception | None]:
    """Why the `work` failed or was skipped, for each engine."""
    whys: list[Exception | None] = []
    try:
        case = unpacked(archive, scratch, clock)
    except (Failure, OutOfTime) as why:
        return [why] * len(engines)
    for engine in engines:
        try:
            work(case, engine)
            whys.append(None)
        except (Failure, OutOfTime, OSError) as why:
            whys.append(why)
    return whys


def run_conformance(case: Case, device: str) -> None:
    case.run(device)


def run_workload(case: Case, device: str) -> None:
    results = case.run(device)
    case.check(results)
    case.check_repeatable(results, device)
    if device == CPU:
        case.on_cpu = results


def run_sanitizer(program: str, device: str, case: Case, tool: str) -> None:
    case.run(device, under=(program, "--tool", tool, "--error-exitcode", "99"))


class Check:
    """Each part is a method of its name, which adds to the report."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.clock = options, scratch, Clock(options.timeout)
        listing = self.clock.call(RUNNER, "run", "--list_devices")
        machine = dict(re.findall(r"^(\S+://\d+) +(.*)", listing, re.MULTILINE))
        self.devices: list[str] = options.devices or [name for name in ("cuda", "vulkan") if f"{name}://0" in machine]
        self.report: Record = {"machine": machine, "devices": self.devices}
        self.report |= {"outcomes": [], "workloads": {}, "tilings": []}
        archives = sorted(HERE.glob("workloads/*.zip"))
        self.chosen = [path for path in archives if any(re.search(pattern, path.stem) for pattern in options.patterns)]

    def note(self, part: str, engines: list[str], archive: Path, whys: list[Exception | None]) -> None:
        name = meta_of(archive).get("name", archive.stem)
        for engine, why in zip(engines, whys):
            outcome = "right" if why is None else "skipped" if isinstance(why, OutOfTime) else "failed"
            record = {"part": part, "engine": engine, "name": name, "outcome": outcome}
            self.report["outcomes"].append(record | {"why": str(why or "")})
            if outcome == "failed" or (outcome == "right" and part != "conformance"):
                print(f"{part:12}{engine:12}{name:36} {f'FAILED: {why}' if why else 'ok'}", flush=True)
        if part != "conformance":
            self.save()

    def alone(self, part: str, engines: list[str], archive: Path, work: Work) -> None:
        self.note(part, engines, archive, attempt(work, engines, self.scratch, self.clock, archive))

    def together(self, part: str, engines: list[str], archives: list[Path], work: Work) -> None:
        """Several cases at once, for work that is not timed. Most of that is opening a device and comparing results."""
        with ProcessPoolExecutor(min(CHECKED_TOGETHER, os.cpu_count() or 1)) as pool:
            jobs = [pool.submit(attempt, work, engines, self.scratch, self.clock, archive) for archive in archives]
            for archive, job in zip(archives, jobs):
                try:
                    whys = job.result()
                except BrokenProcessPool:
                    whys = [Failure("a process of the check has died, perhaps for lack of memory")] * len(engines)
                self.note(part, engines, archive, whys)

    def save(self) -> None:
        bundle_report.write(self.report, self.options.report)
        if self.options.json:
            self.options.json.write_text(json.dumps(self.report, indent=1))

    def conformance(self) -> None:
        self.together("conformance", self.devices, sorted(HERE.glob("conformance/*.zip")), run_conformance)

    def workloads(self) -> None:
        """The CPU goes first, since its whole results are a second reference."""
        self.together("workloads", list(dict.fromkeys([CPU, *self.devices])), self.chosen, run_workload)

    def row(self, case: Case) -> Record:
        empty = {"group": case.meta["group"], "seconds": {}, "kernels": {}}
        return self.report["workloads"].setdefault(case.folder.name, empty)

    def times(self) -> None:
        def run(case: Case, device: str) -> None:
            seconds, said = case.bench(device, self.options.seconds, "module.tnm", "--profile")
            results = case.results()
            case.check(results)
            case.check_repeatable(results, device)
            row = self.row(case)
            row["seconds"][device] = seconds
            row["kernels"][device] = [kernel | {"sources": kernel["sources"][:3]} for kernel in said["profile"]]

        # A wrong result gets no time, though the sample that is compared here may miss it.
        outcomes = (it for it in self.report["outcomes"] if it["part"] == "workloads" and it["outcome"] == "failed")
        wrong = {(it["engine"], it["name"]) for it in outcomes}
        for archive in self.chosen if self.options.seconds else ():
            self.alone("times", [it for it in self.devices if (it, archive.stem) not in wrong], archive, run)

    def xla(self) -> None:
        def run(case: Case, name: str) -> None:
            self.row(case)["seconds"][name] = peer.time(case.folder, name, self.options.seconds)

        if self.options.no_jax or not self.options.seconds:
            return
        with contextlib.closing(Peer(self.clock)) as peer:
            try:
                self.report["machine"]["XLA"] = peer.describe()
            except (Failure, OutOfTime) as why:
                self.report["machine"]["XLA"] = f"left out: {str(why) or 'no time was left'}"
                return
            for at, archive in enumerate(self.chosen):
                if at % COMPILED_TOGETHER == 0:
                    # Whatever goes wrong comes again when a program is timed, and is noted under its name.
                    with contextlib.suppress(Failure, OutOfTime):
                        peer.prepare(self.chosen[at : at + COMPILED_TOGETHER])
                self.alone("xla", list(PEERS), archive, run)

    def sanitizer(self) -> None:
        places = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
        program = shutil.which("compute-sanitizer", path=os.pathsep.join(places))
        self.report["machine"]["compute-sanitizer"] = program or "not installed"
        device = next((device for device in self.devices if device.startswith("cuda")), None)
        if program is None or device is None:
            return

        archives = [archive for archive in self.chosen if meta_of(archive).get("sanitize")]
        # Each tool in turn, so that a lack of time costs the later tools and not the later programs.
        for tool in SANITIZER_TOOLS:
            self.together("sanitizer", [tool], archives, partial(run_sanitizer, program, device))

    def tilings(self) -> None:
        def run(case: Case, device: str) -> None:
            ranks: dict[tuple[str, ...], int] = {}
            for rank, rows in enumerate(case.meta["tilings"]):
                for row in (row for row in rows if row[0].split()[0] == device.split("://")[0]):
                    ranks.setdefault(tuple(row), rank)
            if not ranks:
                return
            target, product_class, _ = next(iter(ranks))
            timed: list[Record] = []
            product = {"device": device, "target": target, "class": product_class, "flops": case.meta["flops"]}
            self.report["tilings"].append(product | {"timed": timed})
            failures = []
            for (_, _, tiling), rank in ranks.items():
                module = f"tiling{rank}.tnm"
                try:
                    if self.options.seconds:
                        seconds = case.bench(device, self.options.seconds, module)[0]
                        case.check(case.results())
                        timed.append({"rank": rank, "tiling": tiling, "seconds": seconds})
                    else:
                        case.check(case.run(device, module))
                except Failure as why:
                    failures.append(f"{product_class}, {tiling}: {why}")
            if failures:
                raise Failure("; ".join(failures))

        for archive in sorted(HERE.glob("products/*.zip")):
            self.alone("tilings", self.devices, archive, run)


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--devices", type=names, help="as for tenon-run's --device")
    parser.add_argument("--parts", type=names, help=f"some of {','.join(PARTS)}")
    parser.add_argument("--minutes", type=float, default=9.5, help="for everything; 0 sets no limit")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="after which a command has hung")
    parser.add_argument("--seconds", type=float, default=0.05, help="the least for one mean; 0 only checks")
    parser.add_argument("--no-jax", action="store_true")
    parser.add_argument("--report", type=Path, default=Path("report.md"), metavar="FILE")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures alone")
    options = parser.parse_args()
    if unknown := set(options.parts or ()) - set(PARTS):
        parser.error(f"there is no part '{unknown.pop()}'; they are {', '.join(PARTS)}")
    options.parts = options.parts or (PARTS if options.patterns == [""] else ["workloads", "times", "xla", "sanitizer"])
    return options


def main(scratch: Path) -> int:
    options, start = parse_options(), time.monotonic()
    try:
        check = Check(options, scratch)
    except (Failure, OSError) as why:
        sys.exit(f"error: tenon-run does not start here: {why}")
    if not check.chosen:
        sys.exit("error: no workload of the bundle matches")
    if not check.devices:
        sys.exit("error: no GPU was found; `./tenon-run run --list_devices=cuda` or `=vulkan` says why")
    try:
        check.save()
    except OSError as why:
        sys.exit(f"error: cannot write the report: {why}")

    parts = [part for part in PARTS if part in options.parts]
    for part in parts:
        check.clock.end = start + 60 * (options.minutes or math.inf) * PARTS[part] / PARTS[parts[-1]]
        getattr(check, part)()
        check.report["machine"]["this check"] = f"{time.monotonic() - start:.0f} s"
        check.save()
    print("", *bundle_report.summary(check.report), f"\nThe whole report is in {options.report}", sep="\n")
    return int(any(it["outcome"] == "failed" and it["part"] != "xla" for it in check.report["outcomes"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
