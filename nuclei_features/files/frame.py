"""Where a file's coordinates start.

Some slides (MRXS, SCN) state the *bounds* of their scanned part within a larger canvas. QuPath and HoVer-NeXt count
from the corner of those bounds. Other tools, and our tables, count from the corner of the whole slide.
"""

ORIGINS = ("bounds", "slide")


def check_origin(origin: str | None) -> str | None:
    if origin is not None and origin not in ORIGINS:
        raise ValueError(f"origin is {origin!r}, but must be None or one of {ORIGINS}")
    return origin


def offset(corner: tuple[int, int], origin: str | None, usual: str) -> tuple[int, int]:
    """The x and y to add to a file's coordinates, given the bounds' corner, the user's choice and the format's."""
    return corner if (check_origin(origin) or usual) == "bounds" else (0, 0)
