"""The `nuclei-features` command."""

import atexit
import gc
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from ..files.errors import SlideFailed
from ._parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Errors and warnings take one line each."""
    args = parse(argv)
    if argv is None:  # the process is ours
        _collect_garbage_seldom()
    try:
        # After parsing, so that --help does not wait for the libraries.
        commands = importlib.import_module(args.module, __name__)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", SlideFailed)  # it is an error here, whatever the user has silenced
            return getattr(commands, args.command)(args)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except Exception as error:
        if args.traceback:
            raise
        _say("error", str(error) or type(error).__name__)
        return 1


def _collect_garbage_seldom() -> None:
    """The libraries make a million objects that last. Searching those for cycles would add a third to a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _show_warning(message: Any, *args: Any, **kwargs: Any) -> None:
    _say("error" if isinstance(message, SlideFailed) else "warning", str(message))


def _say(kind: str, message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"nuclei-features: {kind}: {' '.join(message.split())}", sys.stderr)
