"""Sources that a plugin imports, and the cache of `tenon.compile`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenon

SCRIPT = """
import os, shutil
from pathlib import Path
import numpy as np
import tenon
from tenon._sources import Program

def run(source, **options):
    return tenon.compile(source, **options).main(x=np.float32([1, 1])).tolist()

class Message:
    def SerializeToString(self):
        return b"steps 2\\nadd 1 2"

assert run(Message()) == run(Message().SerializeToString()) == [2, 3]

os.mkdir("a")
Path("a/m.steps").write_text("steps 2\\nmultiply @scales.bin")
np.float32([2, 3]).tofile("a/scales.bin")
assert run("a/m.steps") == run(Path("a/m.steps"), cache=True) == [2, 3]

# Neither the size nor the time of the weights' file shows the change.
shutil.copytree("a", "b")
np.float32([4, 5]).tofile("a/scales.bin")
shutil.copystat("b/scales.bin", "a/scales.bin")
assert run("a/m.steps", cache=True) == [4, 5]

real = tenon._native.compile
tenon._native.compile = None
assert (run("a/m.steps", cache=True), run("b/m.steps", cache=True)) == ([4, 5], [2, 3])

# The weights change between the making of the key and the compilation.
def racing(*arguments):
    np.float32([8, 9]).tofile("a/scales.bin")
    return real(*arguments)

for compile, expected in (racing, [8, 9]), (real, [6, 7]):
    np.float32([6, 7]).tofile("a/scales.bin")
    tenon._native.compile = compile
    assert run("a/m.steps", cache=True) == expected

assert b"line 2 (multiply) of <Net>" in bytes(tenon.compile(Program(Path("a/m.steps"), "<Net>")))
"""


def test_an_importer_gets_the_path_and_the_cache_follows_its_weights(tmp_path):
    """Plugins are loaded once in a process."""
    package = Path(tenon.__file__).absolute().parent
    plugin = Path(tenon._native.__file__).resolve().with_name("libtenon_example_importer.so")
    environment = {**os.environ, "IREE_LOAD_PLUGINS": str(plugin), "PYTHONPATH": str(package.parent)}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, check=True)


def test_only_a_request_keeps_a_module(program, cache, compilations):
    tenon.compile(program)
    assert not cache.exists()
    for source in (program, program, {"f": program}, {"g": program}, {"g": program}):
        module = tenon.compile(source, cache=True)
    assert (list(module), len(compilations)) == (["g"], 4)


def test_the_cache_refuses_what_its_key_would_miss(program):
    for options in ({"flags": ["--bind=0=@a.npy"]}, {"parameters": {"a": np.float32([1])}}):
        with pytest.raises(ValueError, match="cache=False"):
            tenon.compile(program, cache=True, **options)
