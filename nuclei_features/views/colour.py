"""Colour augmentation of a batch of images, of shape (n, 3, height, width) with values from 0 to 1."""

import numpy as np
import torch
from torch.nn import functional

from .augment import Changes

# Optical densities of haematoxylin and eosin, as Ruifrok and Johnston (2001) give them, and what is left.
_HE = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
STAINS = np.vstack([_HE, np.cross(*_HE)]).T
LUMA = np.array([0.299, 0.587, 0.114])
FLOOR = 1 / 255


def _mix(images: torch.Tensor, matrices: np.ndarray, offsets: np.ndarray) -> torch.Tensor:
    matrix, offset = (torch.as_tensor(a, dtype=images.dtype, device=images.device) for a in (matrices, offsets))
    return torch.baddbmm(offset[..., None], matrix, images.flatten(2)).view(images.shape)


def recolour(images: torch.Tensor, changes: Changes) -> torch.Tensor:
    """Apply the changes of colour, if there are any."""
    factors = changes.stain_factors * changes.gamma[:, None]
    if (factors != 1).any() or changes.stain_shifts.any() or changes.stain_tints.any():
        images = scale_stains(images, factors, changes.stain_shifts, changes.stain_tints)
    if (changes.colour_factors != 1).any() or changes.hue.any():
        images = jitter_colours(images, changes.colour_factors, changes.hue)
    return images


def scale_stains(
    images: torch.Tensor, factors: np.ndarray, shifts: np.ndarray | None = None, tints: np.ndarray | float = 0
) -> torch.Tensor:
    """Multiply each image's haematoxylin, eosin and residual by its three factors, then add its shifts.

    The image is put together again from the stains' vectors plus `tints`. Negative amounts are kept, so factors
    of 1 give the image back.
    """
    matrices = ((STAINS + tints) * factors[:, None, :]) @ np.linalg.inv(STAINS)
    offsets = np.zeros_like(factors) if shifts is None else -shifts @ STAINS.T
    return _mix(images.clamp(min=FLOOR).log_(), matrices, offsets).exp_().clamp_(max=1)


def jitter_colours(images: torch.Tensor, factors: np.ndarray, hues: np.ndarray) -> torch.Tensor:
    """Scale brightness, contrast and saturation by each image's three factors, and turn its hue (radians)."""
    brightness, contrast, saturation = factors.T[..., None, None]
    grey, turn = np.tile(LUMA, (3, 1)), np.cross(np.eye(3), np.ones(3) / np.sqrt(3))
    hue = np.eye(3) + np.sin(hues)[:, None, None] * turn + (1 - np.cos(hues))[:, None, None] * (turn @ turn)
    matrices = brightness * contrast * (saturation * hue + (1 - saturation) * grey @ hue)
    means = images.mean(dim=(2, 3)).cpu().numpy() @ LUMA
    offsets = np.repeat((brightness * (1 - contrast))[:, 0] * means[:, None], 3, axis=1)
    return _mix(images, matrices, offsets).clamp_(0, 1)


def refocus(images: torch.Tensor, amounts: np.ndarray) -> torch.Tensor:
    """In place, move each image towards its 3×3 mean by its amount, or away from it."""
    chosen = torch.from_numpy(np.flatnonzero(amounts))
    blurred = functional.avg_pool2d(images[chosen], 3, 1, 1, count_include_pad=False)
    weights = torch.from_numpy(amounts)[chosen, None, None, None].to(images)
    images[chosen] = images[chosen].lerp(blurred, weights).clamp_(0, 1)
    return images
