"""A small bundle for GPUs, from its making to the table of tilings, on lavapipe and the stand-in for libcuda."""

import base64
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import present

import tenon

SCRIPTS = Path(__file__).resolve().parents[3] / "dev/benchmark"
TOOLS = Path(tenon._native.__file__).resolve().parent


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def case(name, expected):
    def npy(values):
        np.save(file := io.BytesIO(), np.float32(values))
        return base64.b64encode(file.getvalue()).decode()

    program = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = stablehlo.sqrt %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    results = [{"npy": npy(expected), "element": "f32", "check": "ulp", "limit": 1}]
    return json.dumps({"name": name, "program": program, "inputs": [npy([2, 9])], "expected": results})


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    present("cuda"), present("vulkan")
    folder = tmp_path_factory.mktemp("bundle")
    cases = [case("spec/right", [2**0.5, 3]), case("spec/wrong", [2**0.5, 3.001])]
    (folder / "cases.xz").write_bytes(lzma.compress("\n".join(cases).encode()))
    flags = ["--small", "--tilings=2", f"--conformance={folder}/cases.xz", "--every=1", "--cuda-target=sm_90"]
    run(
        sys.executable, SCRIPTS / "bundle.py", "attention_bf16", *flags, f"--tools={TOOLS}", f"--output={folder}/bundle"
    )
    return folder / "bundle"


def check(bundle, folder, *flags, status=0, sanitizer="exit 3"):
    """The figures of a run in `folder`, where a script stands in for compute-sanitizer."""
    (folder / "compute-sanitizer").write_text(f"#!/bin/sh\n{sanitizer}\n")
    (folder / "compute-sanitizer").chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    run(sys.executable, bundle / "check.py", "--json=figures.json", *flags, status=status, cwd=folder, env=environment)
    return json.loads((folder / "figures.json").read_text())


def outcomes(report, outcome):
    return {(it["part"], it["engine"], it["name"]) for it in report["outcomes"] if it["outcome"] == outcome}


def test_every_part_runs_and_its_report_updates_the_table(bundle, tmp_path):
    report = check(bundle, tmp_path, "--seconds=0.001", status=1, sanitizer='shift 4; exec "$@"')
    assert outcomes(report, "failed") == {("conformance", device, "spec/wrong") for device in ("cuda", "vulkan")}
    assert not outcomes(report, "skipped")
    assert {part for part, *_ in outcomes(report, "right")} == {
        "conformance",
        "workloads",
        "times",
        "xla",
        "sanitizer",
        "tilings",
    }
    workload = report["workloads"]["attention_bf16"]
    assert set(workload["seconds"]) == {"cuda", "vulkan", "xla", "xla-f32"}
    assert sum(kernel["share"] for kernel in workload["kernels"]["cuda"]) == pytest.approx(1)
    assert [len(product["timed"]) for product in report["tilings"]] == [2, 2]
    text = (tmp_path / "report.md").read_text()
    assert "| attention_bf16 | cuda | attention_0 |" in text and "## Tilings" in text

    # Which tiling wins here is chance, so the second is made to.
    figures = json.dumps(report)
    for product in report["tilings"]:
        product["timed"][1]["seconds"] = product["timed"][0]["seconds"] / 2
    (tmp_path / "report.md").write_bytes(text.replace(figures, json.dumps(report)).replace("\n", "\r\n").encode())
    update = [sys.executable, SCRIPTS / "bundle_tilings.py", tmp_path / "report.md", f"--table={tmp_path}/table"]
    for _ in range(2):
        run(*update)
    assert len((tmp_path / "table").read_text().splitlines()) == 2
    (tmp_path / "product.mlir").write_text("""!half = tensor<2x64x64xbf16>
      func.func @main(%x: !half, %y: !half) -> tensor<2x64x64xf32> {
        %z = stablehlo.dot_general %x, %y, batching_dims = [0] x [0], contracting_dims = [2] x [2]
          : (!half, !half) -> tensor<2x64x64xf32>
        return %z : tensor<2x64x64xf32>
      }""")
    flags = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_90", "--gpu-tilings=table", "--explain"]
    said = run(TOOLS / "tenon", "compile", "product.mlir", *flags, cwd=tmp_path)
    assert f"tile      {report['tilings'][0]['timed'][1]['tiling']}" in said


def test_it_goes_on_after_a_hang_a_crash_and_a_damaged_archive(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    (copy / "workloads/a_damaged.zip").write_bytes(b"PK")
    sanitizer = 'case $2 in memcheck) sleep 100;; racecheck) kill -SEGV $$;; *) shift 4; exec "$@";; esac'
    flags = ["--devices=cuda", "--parts=xla,sanitizer", "--no-jax", "--timeout=3"]
    report = check(copy, tmp_path, *flags, status=1, sanitizer=sanitizer)
    whys = {it["engine"]: it["why"] for it in report["outcomes"]}
    assert whys == {"memcheck": "no answer in 3 s", "racecheck": "ended by signal 11: ", "synccheck": ""}

    report = check(copy, tmp_path, "--devices=cuda", "--parts=workloads,times", "--seconds=0.001", status=1)
    assert [it["name"] for it in report["outcomes"] if it["part"] == "times"] == ["attention_bf16"]
    assert ("workloads", "cuda", "a_damaged") in outcomes(report, "failed")
    assert ("workloads", "cuda", "attention_bf16") in outcomes(report, "right")


def test_what_does_not_fit_the_time_is_skipped(bundle, tmp_path):
    report = check(bundle, tmp_path, "--minutes=1e-9")
    assert {it["outcome"] for it in report["outcomes"]} == {"skipped"}
