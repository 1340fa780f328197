"""From a program in any of its forms to a module."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._errors import CompileWarning, Diagnostic
from ._host_functions import FUNCTIONS
from ._module import Module
from ._parameters import Given, Parameters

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
    source: Source | Mapping[str, Source],
    device: str | None = None,
    flags: Sequence[str] = (),
    *,
    threads: int | None = None,
    parameters: Given = None,
) -> Module:
    """Compiles MLIR text, bytecode or a portable artifact, a file with one, or what JAX or torch-mlir exported.

    A dict of such sources gives a module with one function for each key, and they share their weights.

    A string is a file's name if it has neither a brace nor a line break. `flags` are those of `tenon compile`.
    `device` and `threads` are as for `tenon.load`. The device also chooses the target, unless the flags do; with
    neither, that is this machine's processor.

    Each argument that has the name of one of the `parameters` is bound to it. They are given as for `tenon.load`, and
    are stored in the module unless the flags have `--external-parameters`.
    """
    weights = Parameters.read(parameters)
    with weights.as_flags() as weight_flags:
        file = compile_file(source, [*with_target(flags, device), *weight_flags])
    return Module(file, device, threads, weights if file.lacks_parameters() else None)


def compile_file(source: Source | Mapping[str, Source], flags: Sequence[str]) -> _native.ModuleFile:
    if isinstance(source, Mapping):
        inputs = [(_read(one)[0], f"<{name}>") for name, one in source.items()]
        file, diagnostics = _native.compile(inputs, list(source), flags)
    else:
        file, diagnostics = _native.compile([_read(source)], None, flags)
    for diagnostic in diagnostics:
        if not _is_expected(diagnostic):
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


def _is_expected(diagnostic: Diagnostic) -> bool:
    """Whether it only says that the compiler did as the caller asked."""
    registered = (f"the custom call target '{name}' is taken for a host function" for name in list(FUNCTIONS))
    return diagnostic.message.startswith(("--parameters binds", *registered))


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

        exported: Any = source
        return _jax.with_plain_signature(exported).mlir_module_serialized, f"<{exported.fun_name}>"
    if hasattr(source, "operation"):
        # That MLIR is another version than the compiler's, and its text changes less than its bytecode.
        return source.operation.get_asm(binary=True, enable_debug_info=True), "<module>"
    hint = "; for a JAX function, use tenon.jit or jax.export" if callable(source) else ""
    raise TypeError(f"a program is text, bytes, a path or an export, not a {type(source).__name__}{hint}")
