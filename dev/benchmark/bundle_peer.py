"""XLA's times for the bundle's workloads, from the JAX that is installed on the machine with the GPU.

One process serves all workloads, since starting JAX takes seconds. It is started anew after a crash or a hang. The
programs are StableHLO, so neither the models' code nor its libraries are needed.
"""

from __future__ import annotations

import json
import math
import os
import select
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

from bundle_case import REPEATS, TYPES, Clock, Failure, Record, stop

# By default XLA rounds the operands of f32 products to TF32 on a GPU, so it is also timed at full precision.
PEERS = ("xla-f32", "xla")
FEW_CALLS = 8


class Peer:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.process: subprocess.Popen[str] | None = None

    def describe(self) -> str:
        return str(self.ask("describe"))

    def prepare(self, archives: list[Path]) -> None:
        """Compiles on several threads, since XLA takes far longer to compile a program than to time it."""
        self.ask("prepare", archives=list(map(str, archives)))

    def time(self, folder: Path, peer: str, seconds: float) -> float:
        return float(self.ask("measure", folder=str(folder), peer=peer, seconds=seconds))

    def ask(self, function: str, **arguments: object) -> Any:
        allowed = self.clock.allowed()
        if self.process is None or self.process.poll() is not None:
            environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
            pipe, command = subprocess.PIPE, [sys.executable, __file__]
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, env=environment, text=True, start_new_session=True
            )
        assert self.process.stdin and self.process.stdout
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], allowed)[0]:
            self.close()
            raise self.clock.overrun(allowed)
        answer: Record = json.loads(self.process.stdout.readline() or '{"error": "its process has died"}')
        if "error" in answer:
            self.close()
            raise Failure(answer["error"])
        return answer["result"]

    def close(self) -> None:
        if self.process:
            stop(self.process)
        self.process = None


@cache
def backend() -> Any:
    import jax.extend

    # This loads the routines that factorisations call.
    jax.numpy.linalg.cholesky(jax.numpy.eye(2)).block_until_ready()
    return jax.extend.backend.get_backend()


def describe() -> str:
    import jax

    return f"JAX {jax.__version__} on {backend().devices()[0].device_kind}"


def source_name(peer: str) -> str:
    return f"{peer}.{'cpu' if backend().platform == 'cpu' else 'cuda'}.mlir"


@cache
def compiled(text: str) -> Any:
    if hasattr(backend(), "compile_and_load"):
        return backend().compile_and_load(text, backend().devices()[:1])
    return backend().compile(text)


def prepare(archives: list[str]) -> None:
    """A program that fails here fails again when it is measured, and is reported then."""
    texts = {zipfile.Path(archive, source_name(peer)).read_text() for archive in archives for peer in PEERS}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        wait([pool.submit(compiled, text) for text in texts])


def measure(folder: str, peer: str, seconds: float) -> float:
    """The best mean time of a call on JAX's default device.

    Calls are queued, with one wait at the end. Waiting from Python for each would add some 50 microseconds, which is more
    than most kernels take, and says nothing of XLA's code.
    """
    import jax
    import numpy as np

    meta = json.loads(Path(folder, "meta.json").read_text())
    program = compiled(Path(folder, source_name(peer)).read_text())
    arguments = []
    for index, tensor in enumerate(meta["inputs"]):
        data = np.fromfile(Path(folder, f"input{index}.bin"), jax.numpy.dtype(TYPES[tensor["type"]]))
        arguments.append(jax.device_put(data.reshape(tensor["shape"])))

    def mean(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            results = program.execute(arguments)
        jax.block_until_ready(results)
        return (time.perf_counter() - start) / calls

    # The first call warms up, and the next few show how many fill the time.
    mean(1)
    calls = math.ceil(seconds / mean(FEW_CALLS))
    return min(mean(calls) for _ in range(REPEATS))


def serve() -> None:
    """Answers each line of standard input with one of standard output, which no library gets to write to."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    functions: Record = {"describe": describe, "prepare": prepare, "measure": measure}
    for line in sys.stdin:
        answer: Record
        try:
            function, arguments = json.loads(line)
            answer = {"result": functions[function](**arguments)}
        except Exception as why:  # noqa: BLE001 - whatever XLA raises goes into the report
            answer = {"error": f"{type(why).__name__}: {why}"[:300]}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
