"""What every reader of outlines yields."""

from typing import Any, NamedTuple

import numpy as np

BATCH_SIZE = 2048


class Outline(NamedTuple):
    """One object of a file. A ring is an array of shape (n, 2), or the flat sequence x, y, x, y, …"""

    rings: list[Any]
    id: Any = None
    type: Any = None
    drawn: bool = False  # an annotation, which is a nucleus only in a file that has no detections


def ellipse(corner: Any, opposite: Any) -> np.ndarray:
    """The ring of the ellipse in this box."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    unit = np.column_stack([np.cos(angles), np.sin(angles)])
    return (np.add(corner, opposite) + unit * np.subtract(opposite, corner)) / 2
