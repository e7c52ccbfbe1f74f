"""The order in which a device's convolutions want their maps in memory."""

import torch
from torch import Tensor


def layout_on(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but can break the backward pass on Apple's MPS."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def laid_out(images: Tensor) -> Tensor:
    """A batch of images in the layout of its device."""
    return images.contiguous(memory_format=layout_on(images.device))
