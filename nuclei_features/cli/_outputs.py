"""Checking, before the work, the one file that a command will write."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..files.formats import IMAGE_SUFFIXES, SEGMENTATION_SUFFIXES
from ..files.outputs import check_file

# Every option that can name something to read.
INPUTS = ("images", "segmentations", "annotations", "labels", "encoder", "model", "test")


def check_output(args: Namespace, path: Path, inputs: Iterable[Path] = (), name: str = "--out") -> None:
    """Refuse a file that cannot be written, or that is one of `inputs` or of those that the options name."""
    check_file(path, name, [*inputs, *_named_inputs(args)] if path.exists() else ())


def _named_inputs(args: Namespace) -> Iterator[Path]:
    values = [getattr(args, option, None) for option in INPUTS] + [value for _, value in getattr(args, "set", ())]
    for value in values:
        for named in value if isinstance(value, list) else [value]:
            if isinstance(named, str | Path):
                yield Path(named).expanduser()
            if isinstance(named, Path) and named.is_dir():
                suffixes = (*IMAGE_SUFFIXES, *SEGMENTATION_SUFFIXES)
                yield from (path for path in named.rglob("*") if path.suffix.lower() in suffixes)


def in_new_folder(path: Path) -> Path:
    """The path, once its folder exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
