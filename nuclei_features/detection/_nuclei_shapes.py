"""From the four maps of `NucleiDecoder` to centres and outlines. Lengths are in the network's pixels.

Every rule here is local, so a nucleus is the same in any tile that holds the maps within `REACH` of it.
"""

import numpy as np
from scipy.spatial import KDTree

from .._jit import fast_kernel, inline_kernel, kernel

N_RAYS = 32
N_RIVALS = 6
THRESHOLD, SPACING = -0.9, 4  # the least logit of a centre, and the least distance to a likelier one
EDGE, FAINTEST_EDGE = -0.3, -2.0  # the logit of being inside at which an outline runs
SAME = 5  # a point that leads this near to a centre is of that nucleus
SLACK, SPREAD = 2.0, 0.8  # a pixel's way may miss the centre by the one, plus the other times its distance
MIN_RADIUS, MAX_RADIUS = 2.0, 28
REACH = MAX_RADIUS + 2
_ANGLES = 2 * np.pi * np.arange(N_RAYS) / N_RAYS
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def find_shapes(maps: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of a nucleus at each of `points`, and then of all the others; and the lengths of their rays."""
    centres = _with_points(maps, _find_centres(maps), points)
    rivals = KDTree(centres).query(centres, range(2, N_RIVALS + 2), distance_upper_bound=MAX_RADIUS)[1]
    far_away = np.full((1, 2), 1e6)  # stands in for the rivals that a centre lacks
    return centres, _cast_rays(maps, centres, np.vstack([centres, far_away])[rivals])


def _with_points(maps: np.ndarray, found: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A point takes the place of the nucleus that it leads to, and its centre too unless others lead there."""
    nearest = KDTree(found).query(_aims(maps, points), distance_upper_bound=SAME)[1]
    claims = np.bincount(nearest, minlength=len(found) + 1)
    is_sole = (nearest < len(found)) & (claims[nearest] == 1)
    centres = np.array(points, float)
    centres[is_sole] = found[nearest[is_sole]]
    return np.vstack([centres, found[claims[:-1] == 0]])


@kernel
def _find_centres(maps: np.ndarray) -> np.ndarray:
    """The x and y of the pixels whose smoothed logit is over `THRESHOLD`, and the highest within `SPACING`."""
    height, width = maps.shape[1:]
    heat = np.full((height, width), -np.inf, np.float32)
    for y in range(1, height - 1):
        above, own, below = maps[0, y - 1], maps[0, y], maps[0, y + 1]
        columns = above + own + below
        for x in range(1, width - 1):
            heat[y, x] = (columns[x - 1] + columns[x] + columns[x + 1]) / np.float32(9)
    peaks = [
        (x, y)
        for y in range(SPACING, height - SPACING)
        for x in range(SPACING, width - SPACING)
        if heat[y, x] > THRESHOLD and _is_peak(heat, x, y, 1) and _is_peak(heat, x, y, SPACING)
    ]
    centres = np.empty((len(peaks), 2))
    for i, (x, y) in enumerate(peaks):
        centres[i, 0], centres[i, 1] = x, y
    return centres


@kernel
def _is_peak(heat: np.ndarray, x: int, y: int, radius: int) -> bool:
    """Of two equal values, the first in reading order wins."""
    for down in range(-radius, radius + 1):
        for across in range(-radius, radius + 1):
            if down * down + across * across <= radius * (radius + 1):
                other = heat[y + down, x + across]
                if other > heat[y, x] or (other == heat[y, x] and (down, across) < (0, 0)):
                    return False
    return True


@fast_kernel
def _cast_rays(maps: np.ndarray, centres: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """How far each nucleus extends along each of `DIRECTIONS`, as float32 of shape (n, N_RAYS).

    A ray ends where the pixels are no longer inside a nucleus, or where their way leads nearer to a rival centre,
    or far from any. It is at least `MIN_RADIUS` long, so that any spot has an outline.
    """
    radii = np.full((len(centres), N_RAYS), MAX_RADIUS, np.float32)
    for i in range(len(centres)):
        x0, y0 = centres[i]
        # A faint nucleus may nowhere be likely, and then ends where it has become much less so.
        edge = min(max(_at(maps[1], x0, y0) - 1, FAINTEST_EDGE), EDGE)
        for ray in range(N_RAYS):
            before = 0.0
            for length in range(int(MIN_RADIUS), MAX_RADIUS + 1):
                x, y = x0 + length * DIRECTIONS[ray, 0], y0 + length * DIRECTIONS[ray, 1]
                aim_x, aim_y = x + _at(maps[2], x, y), y + _at(maps[3], x, y)
                allowed = (SLACK + SPREAD * length) ** 2
                for k in range(rivals.shape[1]):
                    allowed = min(allowed, (aim_x - rivals[i, k, 0]) ** 2 + (aim_y - rivals[i, k, 1]) ** 2)
                missed = (aim_x - x0) ** 2 + (aim_y - y0) ** 2
                margin = min(_at(maps[1], x, y) - edge, np.sqrt(allowed) - np.sqrt(missed))
                if margin < 0:
                    radii[i, ray] = max(length - margin / (margin - before), MIN_RADIUS)
                    break
                before = margin
    return radii


@kernel
def _aims(maps: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where the way from each point leads; the point itself, if it is not inside a nucleus."""
    found = points.copy()
    for i, (x, y) in enumerate(points):
        if _at(maps[1], x, y) > 0:
            found[i, 0], found[i, 1] = x + _at(maps[2], x, y), y + _at(maps[3], x, y)
    return found


@inline_kernel
def _at(values: np.ndarray, x: float, y: float) -> float:
    """Bilinear, and constant beyond the edge."""
    x, y = min(max(x, 0.0), values.shape[1] - 1.001), min(max(y, 0.0), values.shape[0] - 1.001)
    left, top = int(x), int(y)
    above = values[top, left] + (x - left) * (values[top, left + 1] - values[top, left])
    below = values[top + 1, left] + (x - left) * (values[top + 1, left + 1] - values[top + 1, left])
    return above + (y - top) * (below - above)


def polygons(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Vertices of shape (n, N_RAYS, 2). Each ray gives way a little to its neighbours, which takes off spikes."""
    smooth = np.median([np.roll(radii, 1, axis=1), radii, np.roll(radii, -1, axis=1)], axis=0)
    return points[:, None] + (radii + smooth)[..., None] / 2 * DIRECTIONS
