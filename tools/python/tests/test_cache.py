"""The modules that `tenon.jit` keeps on disk."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tenon
from tenon import _cache

X = np.float32([1, 2])


def scale(factor, **options):
    """Each call makes a new function, so only the disk can spare a compilation."""
    return tenon.jit(lambda x: x * factor, **options)(X).tolist()


def test_an_entry_serves_the_same_program_from_any_line(cache, compilations):
    assert scale(2) == [2, 4]
    assert tenon.jit(lambda x: x * 2)(X).tolist() == [2, 4]
    assert len(compilations) == len(list(cache.iterdir())) == 1
    assert cache.stat().st_mode & 0o077 == 0


def test_the_key_has_the_program_the_flags_the_processor_and_the_build(compilations, monkeypatch):
    assert [scale(2), scale(3)] == [[2, 4], [3, 6]]
    scale(2, flags=["--iree-opt-level=O0"])
    for part in ("_processor", "_compiler"):
        assert len(getattr(_cache, part)()) > 1
        monkeypatch.setattr(_cache, part, lambda: "another")
        scale(2)
    assert len(compilations) == 5


def test_one_element_of_a_large_constant_changes_the_key():
    weights = np.zeros((5000, 2), np.float32)
    changed = weights.copy()
    changed[2500, 1] = 1
    assert [scale(weights)[2500], scale(changed)[2500]] == [[0, 0], [0, 2]]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda good: good[:-1], lambda good: good[:200] + good[:199:-1]])
def test_a_damaged_entry_is_compiled_again(cache, compilations, damage):
    scale(2)
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    entry.write_bytes(damage(good))
    assert [scale(2), scale(2)] == [[2, 4]] * 2
    assert len(compilations) == 2


def test_two_processes_may_fill_it_at_once(cache, program):
    script = """if True:
        import sys
        import tenon
        from tenon import _cache, _compile

        def compile():
            file = _compile.compile_file(sys.argv[1], [])
            print("compiled", flush=True)
            sys.stdin.read()
            return file

        print(len(_cache.fetch("same", [], None, compile).signatures()))
    """
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-Werror", "-c", script, program], **options) for _ in range(2)]
    # Both have missed the entry before either stores it.
    assert [process.stdout.readline() for process in processes] == ["compiled\n"] * 2
    for process in processes:
        process.stdin.close()
    assert [(process.stdout.read(), process.wait()) for process in processes] == [("3\n", 0)] * 2
    (entry,) = cache.iterdir()
    assert list(tenon.load(entry)) == ["main", "save", "nothing"]


def test_a_folder_that_cannot_be_written_is_a_warning(cache):
    cache.write_text("a file")
    with pytest.warns(RuntimeWarning, match="cannot keep modules"):
        assert scale(2) == [2, 4]


def test_it_can_be_turned_off(cache, monkeypatch):
    scale(2, cache=False)
    monkeypatch.setenv("TENON_CACHE_DIR", "")
    assert (scale(2), tenon.cache_folder(), cache.exists()) == ([2, 4], None, False)


def test_the_entries_unused_for_longest_go_and_other_files_stay(cache, monkeypatch):
    cache.mkdir()
    older, newer, other = (cache / name for name in ("0" * 64 + ".tnm", "1" * 64 + ".tnm", "mine.tnm"))
    for age, path in enumerate([other, older, newer]):
        path.write_bytes(bytes(600_000))
        os.utime(path, (age, age))
    monkeypatch.setenv("TENON_CACHE_MEGABYTES", "1")
    scale(2)
    assert (older.exists(), newer.exists(), len(list(cache.iterdir()))) == (False, True, 3)
    tenon.clear_cache()
    assert list(cache.iterdir()) == [other]
