"""The Python of the README and the docs, as it is written there."""

import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import tenon

ROOT = Path(__file__).resolve().parents[3]


def blocks(page):
    found = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [block for block in found if "torch" not in block]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if blocks(page)]


# What the manual of release 0.1.0 shows, by what has each name.
PROMISED = {
    "tenon": "jit compile load devices load_driver cache_folder clear_cache "
    "Error CompileError ModuleError DeviceError ExecutionError CompileWarning",
    "jitted": "compile clear_cache",
    "module": "save __bytes__ __getitem__",
    "function": "arguments results",
    "error": "kind origin diagnostics",
}


def test_the_names_of_the_first_release_stay(program):
    module = tenon.compile(program)
    with pytest.raises(tenon.CompileError) as refusal:
        tenon.compile("module { nonsense }")
    owners = {"tenon": tenon, "jitted": tenon.jit(abs), "module": module}
    owners |= {"function": module.main, "error": refusal.value}
    for owner, names in PROMISED.items():
        assert [name for name in names.split() if not hasattr(owners[owner], name)] == [], owner


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs_and_what_it_saves_is_a_program(page, program, tmp_path, monkeypatch):
    (folder := tmp_path / "page").mkdir()
    monkeypatch.chdir(folder)
    given = Path(shutil.copy(ROOT / "tools/tenon/tests/fixtures/manual/lookup.onnx", folder))
    names = {"jax": jax, "tenon": tenon, "Path": Path, "source": program}
    names |= {"f": lambda x: 2 * x, "x": np.arange(4, dtype=np.float32)}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)  # noqa: S102
    saved = [path for path in folder.iterdir() if path.suffix != ".npy" and path != given]
    assert saved
    for path in saved:
        # A page's module may lack the weights that the page has.
        weights = names.get("weights")
        module = tenon.load(path, parameters=weights) if path.suffix == ".tnm" else tenon.compile(path)
        assert module.main.results
