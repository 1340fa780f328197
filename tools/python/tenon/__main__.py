"""The commands `tenon` and `tenon-run`. `python -m tenon` is the first."""

import signal
import sys

from . import _native


def tenon() -> int:
    return _native.tenon_command(_arguments())


def tenon_run() -> int:
    return _native.tenon_run_command(_arguments())


def _arguments() -> list[str]:
    # Python would act on Ctrl-C only once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return sys.argv


if __name__ == "__main__":
    sys.exit(tenon())
