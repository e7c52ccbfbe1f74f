"""Where networks run."""

import copy
from typing import Any

import torch

from ._blocks import Module, fold_batch_norms


def resolve_device(device: Any) -> torch.device:
    """ "auto" is CUDA where there is one, and else the CPU."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(f"device is {device!r}, but must be 'auto' or a torch device such as 'cpu'") from None
    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {device!r}, but torch finds no CUDA device; use device='auto' or 'cpu'")
    return resolved


def for_inference(network: Module, device: torch.device) -> Module:
    """A faster copy of one of our networks."""
    return fold_batch_norms(copy.deepcopy(network)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def on_cpu(network: torch.nn.Module) -> None:
    """After training, in place: ready to be stored."""
    network.zero_grad()
    network.cpu().eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def infer(network: torch.nn.Module, *inputs: torch.Tensor, **named: torch.Tensor) -> Any:
    """Call a network on its own device, in full float32: TF32 would let a value depend on its batch."""
    device = next(network.parameters(), torch.empty(0)).device
    inputs, named = tuple(x.to(device) for x in inputs), {name: x.to(device) for name, x in named.items()}
    with torch.inference_mode():
        if device.type != "cuda":
            return network(*inputs, **named)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return network(*inputs, **named)
