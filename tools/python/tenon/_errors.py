"""The exceptions, and the diagnostics that a failed compilation carries."""

import linecache
import sys
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple


class Place(NamedTuple):
    """Lines count from 1. A place in bytecode has line 0."""

    file: str
    line: int
    column: int


class Diagnostic(NamedTuple):
    """One message of the compiler."""

    severity: Literal["error", "warning", "remark", "note"]
    message: str
    place: Place | None
    """The place in the program that was compiled."""
    origin: Place | None
    """The line of Python that made the op."""
    text: str
    """All of it, as the command prints it."""


class Error(Exception):
    """The base of Tenon's own exceptions. A wrong argument is a plain TypeError or ValueError."""

    __module__ = "tenon"


class CompileError(Error):
    """A program or a flag was refused."""

    __module__ = "tenon"

    def __init__(
        self,
        message: str,
        kind: Literal["invalid", "unsupported", "overlimit", "bug"],
        diagnostics: Sequence[Diagnostic],
    ) -> None:
        super().__init__(message, kind, diagnostics)
        self.kind = kind
        self.diagnostics = tuple(diagnostics)

    @property
    def origin(self) -> Place | None:
        """The line of Python behind the first error that has one."""
        return next((one.origin for one in self.diagnostics if one.severity == "error" and one.origin), None)

    def __str__(self) -> str:
        message, origin = str(self.args[0]), self.origin
        if origin and (line := linecache.getline(origin.file, origin.line).strip()):
            return f'{message}\n  File "{origin.file}", line {origin.line}\n    {line}'
        return message


class ModuleError(Error, ValueError):
    """A file is not a module, or is damaged."""

    __module__ = "tenon"


class DeviceError(Error):
    """A driver, a device or a feature that the module needs is missing, or the device failed."""

    __module__ = "tenon"


class ExecutionError(Error):
    """A program stopped itself, as with an assertion about shapes, or a host function failed."""

    __module__ = "tenon"


class CompileWarning(UserWarning):
    """A warning of the compiler."""

    __module__ = "tenon"


def warn(message: str, category: type[Warning]) -> None:
    """Blames the innermost line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
