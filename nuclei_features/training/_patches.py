"""Augmented square patches of tissue, for whatever trains a fully convolutional network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .._jit import fast_kernel, inline_kernel
from ..views.augment import Changes
from ..views.colour import recolour, refocus


@dataclass(frozen=True)
class Patches:
    """A batch of patches, and where each lies in the image that it was drawn from.

    Attributes
    ----------
    images : tensor of shape (n, 3, side, side)
        From 0 to 1.
    axes : array of shape (n, 2, 2)
    origins : array of shape (n, 2)
        The point ``p`` of patch ``i``, as x and y, is the point ``origins[i] + axes[i] @ p`` of its image.
    """

    images: torch.Tensor
    axes: np.ndarray
    origins: np.ndarray

    def locate(self, i: int, points: np.ndarray) -> np.ndarray:
        """Where points of an image, of shape (n_points, 2), are in its patch."""
        return (points - self.origins[i]) @ np.linalg.inv(self.axes[i]).T

    def shows(self, i: int, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Whether each point of an image lies in its patch, this far from the patch's edge."""
        located = self.locate(i, points)
        return (located.min(axis=1) >= margin) & (located.max(axis=1) <= self.images.shape[-1] - 1 - margin)


def draw_patches(
    images: Sequence[np.ndarray],
    centres: np.ndarray,
    side: int,
    changes: Changes,
    mirrored: np.ndarray | bool = True,
) -> Patches:
    """Turn, flip, zoom, recolour and refocus one patch of each image.

    Parameters
    ----------
    images : sequence of n uint8 arrays of shape (height, width, 3)
        Contiguous, and at the pixel size of the patches. A window around the place will do.
    centres : array of shape (n, 2)
        The x and y in each image of its patch's centre.
    side : int
    changes : Changes
    mirrored : bool or array of shape (n,)
        Whether an image goes on beyond its edge as its mirror image, or as glass.
    """
    n, cos, sin = len(images), np.cos(changes.turn), np.sin(changes.turn)
    axes = np.stack([cos, -sin, sin, cos], axis=1).reshape(n, 2, 2) * (changes.flips * changes.zoom)[:, None]
    origins = centres - axes.sum(axis=2) * (side - 1) / 2
    pixels = np.empty((n, 3, side, side), np.float32)
    for arguments in zip(images, axes, origins, np.broadcast_to(mirrored, n), pixels, strict=True):
        _warp(*arguments)
    batch = refocus(recolour(torch.from_numpy(pixels), changes), changes.blur)
    return Patches(batch.contiguous(memory_format=torch.channels_last), axes, origins)


@fast_kernel
def _warp(image: np.ndarray, axes: np.ndarray, origin: np.ndarray, mirrored: bool, patch: np.ndarray) -> None:
    """Bicubic, because bilinear sampling would blur every patch, and no image at prediction."""
    height, width = image.shape[:2]
    flat = image.reshape(-1)
    for row in range(patch.shape[1]):
        for column in range(patch.shape[2]):
            x = origin[0] + axes[0, 0] * column + axes[0, 1] * row
            y = origin[1] + axes[1, 0] * column + axes[1, 1] * row
            if not (mirrored or (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5)):
                patch[:, row, column] = 1
                continue
            left, top = int(np.floor(x)), int(np.floor(y))
            across, down = _cubic_weights(np.float32(x - left)), _cubic_weights(np.float32(y - top))
            xs = _fold(left - 1, width), _fold(left, width), _fold(left + 1, width), _fold(left + 2, width)
            red = green = blue = np.float32(0)
            for i in range(4):
                line = _fold(top - 1 + i, height) * width
                for j in range(4):
                    weight, at = down[i] * across[j], np.uint64(3 * (line + xs[j]))
                    red += weight * flat[at]
                    green += weight * flat[at + np.uint64(1)]
                    blue += weight * flat[at + np.uint64(2)]
            for channel, value in enumerate((red, green, blue)):
                patch[channel, row, column] = min(max(value / 255, 0), 1)


@inline_kernel
def _cubic_weights(t: np.float32) -> tuple[np.float32, ...]:
    """Of the four pixels around a point that lies `t` past the second (Catmull and Rom)."""
    return (
        np.float32(((-0.5 * t + 1) * t - 0.5) * t),
        np.float32((1.5 * t - 2.5) * t * t + 1),
        np.float32(((-1.5 * t + 2) * t + 0.5) * t),
        np.float32((0.5 * t - 0.5) * t * t),
    )


@inline_kernel
def _fold(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    folded = index % (2 * length)
    return min(folded, 2 * length - 1 - folded)
