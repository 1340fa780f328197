"""Weights by name, in the forms that `tenon.compile` and `tenon.load` take."""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import to_numpy

Part = str | os.PathLike[str] | Mapping[str, Any]
Given = Part | Iterable[Part] | None


# Copies of fewer bytes in all are not worth a file.
_LEAST_SPILLED_BYTES = 1 << 20
_ALIGNMENT = 64


class _Spill(mmap.mmap):
    """A temporary file with copies of arrays. Its pages can leave memory, and come back if they are read."""


class Parameters(NamedTuple):
    paths: list[Path]
    arrays: dict[str, NDArray[Any]]
    versions: dict[Path, tuple[int, int]]
    """The size and the time of each file that may hold weights, as they were when it was given."""

    @classmethod
    def read(cls, given: Given) -> "Parameters":
        parameters = cls([], {}, {})
        for part in [given] if isinstance(given, str | os.PathLike | Mapping) else given or ():
            if isinstance(part, Mapping):
                parameters.arrays.update((name, _array(name, value)) for name, value in part.items())
            elif isinstance(part, str | os.PathLike):
                # A module may be loaded after the working folder has changed.
                parameters.paths.append(Path(part).absolute())
                # For the exception that Python's users expect.
                os.stat(part)
                parameters.versions.update((file, _version(file)) for file in _files(parameters.paths[-1]))
            else:
                raise TypeError(f"parameters are paths and dicts of arrays, not a {type(part).__name__}")
        return parameters

    def frozen(self) -> "Parameters":
        """With a copy of each array that can be written, since a module reads its weights for as long as it lives."""
        writable = {name: array for name, array in self.arrays.items() if array.flags.writeable}
        return self._replace(arrays=self.arrays | _copies(writable))

    def release_pages(self) -> None:
        """Takes the copies out of memory. Once they are packed, only pickling reads them again."""
        bases: list[object] = [array.base for array in self.arrays.values()]
        for spill in {base for base in bases if isinstance(base, _Spill)}:
            spill.madvise(mmap.MADV_DONTNEED)

    def check_unchanged(self) -> None:
        """A module and its copies may open the files long after they were given, and must not get other weights."""
        for file, version in self.versions.items():
            if _version(file) != version:
                raise ValueError(f"{file} has changed since it was given as parameters: load the module again")

    @contextlib.contextmanager
    def as_flags(self) -> Iterator[list[str]]:
        """The compiler reads only files, so the arrays are in one meanwhile."""
        flags = [f"--parameters={path}" for path in self.paths]
        if not self.arrays:
            yield flags
            return
        with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
            path = Path(folder, "arrays.safetensors")
            _native.write_parameters(path, self.arrays)
            yield [*flags, f"--parameters={path}"]


def _copies(arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    # An array of objects is only pointers. It is refused later, by name.
    is_plain = not any(array.dtype.hasobject for array in arrays.values())
    if not is_plain or sum(array.nbytes for array in arrays.values()) < _LEAST_SPILLED_BYTES:
        return {name: array.copy() for name, array in arrays.items()}
    with tempfile.TemporaryFile(prefix="tenon-") as file:
        starts = {}
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            starts[name] = file.tell()
            file.write(array.ravel().view(np.uint8).data)
        file.flush()
        spill = _Spill(file.fileno(), 0, access=mmap.ACCESS_READ)
    return {name: np.ndarray(array.shape, array.dtype, spill, starts[name]) for name, array in arrays.items()}


def _files(path: Path) -> list[Path]:
    """The file itself, or those of a folder or beside an index."""
    if path.is_dir() or path.suffix == ".json":
        return list((path if path.is_dir() else path.parent).glob("*.safetensors"))
    return [path]


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _array(name: object, value: object) -> NDArray[Any]:
    if not isinstance(name, str):
        raise TypeError(f"the name of a parameter is a string, not {name!r}")
    try:
        return to_numpy(value)
    except TypeError as error:
        raise TypeError(f"the parameter {name}: {error}") from None
