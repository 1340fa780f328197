"""From a program in any of its forms to a module."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._errors import CompileWarning
from ._module import Module

_TARGET_FLAGS = ("iree-hal-target-device", "iree-hal-target-backends")


class Exported(Protocol):
    """A `jax.export.Exported`."""

    @property
    def mlir_module_serialized(self) -> bytes: ...


class MlirModule(Protocol):
    """A module of MLIR's Python bindings, such as torch-mlir makes."""

    @property
    def operation(self) -> Any: ...


Source = str | bytes | os.PathLike[str] | Exported | MlirModule


def compile(
    source: Source,
    device: str | None = None,
    flags: Sequence[str] = (),
    *,
    threads: int | None = None,
) -> Module:
    """Compiles MLIR text, bytecode or a portable artifact, a file with one, or what JAX or torch-mlir exported.

    A string is a file's name if it has neither a brace nor a line break. `flags` are those of `tenon compile`.
    `device` and `threads` are as for `tenon.load`. The device also chooses the target, unless the flags do; with
    neither, that is this machine's processor.
    """
    return Module(compile_file(source, with_target(flags, device)), device, threads)


def compile_file(source: Source, flags: Sequence[str]) -> _native.ModuleFile:
    file, diagnostics = _native.compile(*_read(source), flags)
    for diagnostic in diagnostics:
        warn(diagnostic.text, CompileWarning)
    return file


def with_target(flags: Sequence[str], device: str | None) -> list[str]:
    """The flags, and one that names the device's target if they name none."""
    if isinstance(flags, str):
        raise TypeError(f"flags is a list of strings, as in {flags.split()!r}")
    if device is None:
        return list(flags)
    target = _native.target_device(device.partition("://")[0])
    is_named = any(flag.lstrip("-").partition("=")[0] in _TARGET_FLAGS for flag in flags)
    return list(flags) if is_named else [*flags, f"--iree-hal-target-device={target}"]


def warn(message: str, category: type[Warning]) -> None:
    """Blames the innermost line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _read(source: object) -> tuple[bytes | Path, str]:
    """What the compiler takes, and the name that messages give bytes. A file goes by its path."""
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return source.encode(), "<string>"
    if isinstance(source, str | os.PathLike):
        path = Path(os.fsdecode(source))
        # For the exception that Python's users expect.
        path.stat()
        return path, ""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), "<bytes>"
    if hasattr(source, "mlir_module_serialized"):
        from . import _jax

        exported = _jax.with_plain_signature(source)
        return exported.mlir_module_serialized, f"<{exported.fun_name}>"
    if hasattr(source, "operation"):
        # That MLIR is another version than the compiler's, and its text changes less than its bytecode.
        return source.operation.get_asm(binary=True, enable_debug_info=True), "<module>"
    hint = "; for a JAX function, use tenon.jit or jax.export" if callable(source) else ""
    raise TypeError(f"a program is text, bytes, a path or an export, not a {type(source).__name__}{hint}")
