"""The memory that devices hold."""

from typing import NamedTuple

from . import _native


class MemoryUse(NamedTuple):
    """The bytes of arenas, buffers and results. Weights and blocks of under 64 KiB are not counted."""

    in_use: int
    """What calls, buffers and results hold now."""
    idle: int
    """What is kept for later calls."""


def memory_use(device: str | None = None) -> MemoryUse:
    """The memory of one device, or of all that are open."""
    return MemoryUse(*_native.memory_use(device))
