"""Make a folder that checks and times Tenon on a machine with a GPU, but no toolchain and no network.

    cargo xtask gpu-bundle                   everything, in target/gpu-bundle
    cargo xtask gpu-bundle matmul minilm     the workloads whose name matches one of these expressions

It holds the workloads, several tilings of each of their products, and a sample of a conformance suite. Large weights
become arguments, and large arguments are replaced by seeded values, which the folder's `check.py` makes on the spot.
"""

import argparse
import json
import lzma
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
from bundle_pack import has_comparable_results, pack_conformance, pack_product, pack_workload, products_of, tilings
from bundle_programs import FLAGS, FULL_SIZE, PROGRAMS, SMALL_SIZE
from workload import Workload

MOST_BYTES = 60_000_000
SCRIPTS = {
    "check.py": "bundle_check.py",
    **{name: name for name in ("bundle_case.py", "bundle_peer.py", "bundle_report.py")},
}
# A smaller product takes about as long as its launch, whatever its tiling.
FEWEST_TUNED_FLOPS = 30_000_000
# The sanitizer is slow, so it gets the programs for tensor cores, and one workload for each other schedule.
SANITIZED = {*PROGRAMS, "matmul_odd", "conv3x3", "attention", "softmax", "transpose", "sort", "embedding_grad"}
SANITIZED |= {"top_k_sampling", "spectrogram", "gaussian_process"}
SUITES = ("jax/", "spec/", "quantized/")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--output", type=Path, default=Path("target/gpu-bundle"), help="a new folder, or a bundle")
    parser.add_argument("--cuda-target", default="sm_80", help="the GPU, as for --iree-cuda-target")
    parser.add_argument("--vulkan-target", default="", help="the GPU, as for --iree-vulkan-target")
    parser.add_argument("--cooperative-matrices", action="store_true", help="use and require those of that target")
    parser.add_argument("--tilings", type=int, default=4, metavar="N", help="of each product; 0 for no products")
    parser.add_argument("--conformance", type=Path, metavar="FILE", help="a suite's cases.jsonl.xz")
    parser.add_argument("--every", type=int, default=23, metavar="N", help="take each Nth of its cases")
    parser.add_argument("--small", action="store_true", help="only tiny programs, to try the bundle itself")
    parser.add_argument("--tools", type=Path, default=Path("target/release"), help="holds tenon and tenon-run")
    options = parser.parse_args()
    output = options.output
    if output.exists() and not (output / "check.py").exists() and (output.is_file() or any(output.iterdir())):
        parser.error(f"{output} holds something other than a bundle")
    if options.conformance and not options.conformance.is_file():
        parser.error(f"there is no suite at {options.conformance}")
    if options.every < 1:
        parser.error("--every takes a number from 1 up")
    return options


def chosen_workloads(options: argparse.Namespace) -> dict[str, Callable[[], Workload]]:
    size = SMALL_SIZE if options.small else FULL_SIZE
    makers: dict[str, Callable[[], Workload]] = {name: partial(make, size) for name, make in PROGRAMS.items()}
    if not options.small:
        # It needs libraries that the tests do without.
        from exports import WORKLOADS

        makers |= WORKLOADS
    chosen = {name: make for name, make in makers.items() if any(re.search(p, name) for p in options.patterns)}
    if not chosen:
        sys.exit(f"error: no workload matches; they are {', '.join(makers)}")
    return chosen


def pack_products(products: list[Workload], folder: Path, compiler: list[str], count: int) -> None:
    """The largest of each class of the table of tilings. Their archives are numbered from the largest down."""
    distinct = {repr((product.args, product.flops)): product for product in products}
    classes: set[str] = set()
    for product in sorted(distinct.values(), key=lambda product: -(product.flops or 0)):
        modules = tilings(product, compiler, count)
        first = next(modules)
        rows = first[1]
        if rows and rows[0][1] not in classes:
            pack_product(product, folder / f"{len(classes):03}.zip", [first, *modules])
            classes.add(rows[0][1])


def pack_all(options: argparse.Namespace, folder: Path) -> None:
    for_gpus = [str(options.tools / "tenon"), "compile", "--iree-hal-target-device=cuda"]
    for_gpus += ["--iree-hal-target-device=vulkan", f"--iree-cuda-target={options.cuda_target}"]
    for_gpus += [f"--iree-vulkan-target={options.vulkan_target}"]
    for_gpus += [f"--vulkan-cooperative-matrices={'always' if options.cooperative_matrices else 'never'}"]
    processor = "x86-64-v3" if platform.machine() == "x86_64" else "generic"
    for_all = [*for_gpus, "--iree-hal-target-device=local", f"--iree-llvmcpu-target-cpu={processor}"]
    for kind in ("workloads", "products", "conformance"):
        (folder / kind).mkdir()

    products: list[Workload] = []
    for name, make in chosen_workloads(options).items():
        workload, archive = make(), folder / "workloads" / f"{name}.zip"
        pack_workload(workload, archive, [*for_all, *FLAGS.get(name, [])], name in SANITIZED)
        products += (it for it in products_of(workload) if options.small or (it.flops or 0) >= FEWEST_TUNED_FLOPS)
        print(f"{name:20}{archive.stat().st_size / 1e6:6.2f} MB", flush=True)
    if options.tilings > 0:
        pack_products(products, folder / "products", for_gpus, options.tilings)
    if options.conformance:
        with lzma.open(options.conformance, "rt") as lines:
            cases = [case for case in map(json.loads, lines) if case["name"].startswith(SUITES)]
        for number, case in enumerate(filter(has_comparable_results, cases[:: options.every])):
            pack_conformance(case, folder / "conformance" / f"{number:04}.zip", for_gpus)


def main() -> None:
    options = parse_options()
    jax.config.update("jax_platforms", "cpu")
    output = options.output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        folder = Path(scratch)
        subprocess.run(["strip", options.tools / "tenon-run", "-o", folder / "tenon-run"], check=True)
        for name, source in SCRIPTS.items():
            shutil.copy(Path(__file__).with_name(source), folder / name)
        pack_all(options, folder)
        total = sum(path.stat().st_size for path in folder.rglob("*"))
        counts = [f"{len(list(path.iterdir()))} in {path.name}" for path in sorted(folder.iterdir()) if path.is_dir()]
        # Only the bundle's own files are replaced, so a report that lies beside them stays.
        output.mkdir(exist_ok=True)
        for path in folder.iterdir():
            shutil.rmtree(output / path.name, ignore_errors=True)
            os.replace(path, output / path.name)
    print(f"{output} has {total / 1e6:.1f} MB, with {', '.join(counts)}. Copy it over, and run: python3 check.py")
    if total > MOST_BYTES:
        runner = (output / "tenon-run").stat().st_size
        sys.exit(f"error: that is over {MOST_BYTES / 1e6:.0f} MB; {runner / 1e6:.0f} of it are tenon-run")


if __name__ == "__main__":
    main()
