"""A colour for each class."""

from functools import cache

import numpy as np

UNLABELLED = "#9a9a9a"
# Chosen to stand out on pink and purple tissue.
PALETTE = ("#00d23c", "#ffc20a", "#0a84ff", "#e8230d", "#00d5d5", "#ff7f0e", "#6b8e00", "#8c564b", "#ff4fd8", "#7b3fe4")
TISSUE = ("#eec8f0", "#dc96c8", "#9664aa")  # which no further colour may resemble
LEAST_CHROMA, LIGHTNESS = 25, (35, 88)  # of any further colour, in CIELAB, so that none is black, white or grey


def colours(codes: np.ndarray) -> np.ndarray:
    """Each number has its own, whatever the others are; -1 is grey."""
    return np.array([*palette(int(codes.max(initial=0)) + 1), UNLABELLED])[codes]


@cache
def palette(n: int) -> tuple[str, ...]:
    """After those of `PALETTE`, each is as far as can be from all before it."""
    if n <= len(PALETTE):
        return PALETTE[:n]
    from skimage.color import rgb2lab

    candidates = 17 * np.array(list(np.ndindex(16, 16, 16)), np.uint8)
    lab = rgb2lab(candidates)
    is_vivid = (np.hypot(*lab[:, 1:].T) > LEAST_CHROMA) & (lab[:, 0] > LIGHTNESS[0]) & (lab[:, 0] < LIGHTNESS[1])
    candidates, lab, found = candidates[is_vivid], lab[is_vivid], list(PALETTE)
    taken = rgb2lab(np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE + TISSUE], np.uint8))
    gaps = np.linalg.norm(lab[:, None] - taken, axis=2).min(axis=1)
    while len(found) < n:
        farthest = gaps.argmax()
        found.append(f"#{candidates[farthest].tobytes().hex()}")
        gaps = np.minimum(gaps, np.linalg.norm(lab - lab[farthest], axis=1))
    return tuple(found)
