"""Reading HoVer-Net's JSON."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .geojson import flatten
from .json_stream import JsonStream, open_json
from .outlines import Outline


def is_hovernet(path: Path) -> bool:
    """It starts with "mag" or "nuc", or, in early releases, with a nucleus's id."""
    with open_json(path) as stream:
        first = next(stream.members(), "nuc") if stream.peek() == "{" else ""
        return first in ("mag", "nuc") or first.isdigit()


def read_outlines(path: Path) -> Iterator[Outline]:
    """A contour lists its nucleus's outermost pixels, so it is to be filled with its edge."""
    with open_json(path) as stream:
        yield from _nuclei(stream)


def _nuclei(stream: JsonStream) -> Iterator[Outline]:
    for key in stream.members():
        if key == "nuc":
            yield from _nuclei(stream)
        elif isinstance(nucleus := stream.value(), dict):
            yield Outline([np.add(flatten(nucleus["contour"]), 0.5)], key, nucleus.get("type"))
