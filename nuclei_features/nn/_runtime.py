"""Where networks run, and in what precision. Nothing else chooses a device, a dtype or a memory layout."""

import copy
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from .._threads import map_threads
from ._blocks import Module, fold_batch_norms
from ._calibration import Calibration
from ._int8 import has_int8_kernels
from ._layout import layout_on
from ._quantised import quantised

PRECISIONS = ("float32", "bfloat16")
MOST_WORKERS = 8  # each holds a tile and its maps

T = TypeVar("T")
R = TypeVar("R")

_prepared: WeakKeyDictionary[nn.Module, tuple[Any, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Runtime:
    """A device, and the precision of the convolutions and matrix products on it."""

    device: torch.device
    precision: str = "float32"

    @classmethod
    def on(cls, device: Any, precision: str = "float32") -> Self:
        """From an estimator's `device`, where "auto" is CUDA if there is one, and else the CPU."""
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            resolved = torch.device(device)
        except (RuntimeError, TypeError):
            raise ValueError(f"device is {device!r}, but must be 'auto' or a torch device such as 'cpu'") from None
        if resolved.type in ("cuda", "mps") and not getattr(torch, resolved.type).is_available():
            raise ValueError(
                f"device is {device!r}, but torch finds no {resolved.type.upper()} device; use device='auto' or 'cpu'"
            )
        if resolved == torch.device("cuda"):  # each thread has a current one of its own
            resolved = torch.device("cuda", torch.cuda.current_device())
        if precision not in PRECISIONS:
            raise ValueError(f"precision is {precision!r}, but must be one of {PRECISIONS}")
        return cls(resolved, precision)

    def fastest(self) -> "Runtime":
        """This device, in the precision that trains fastest on it."""
        return Runtime(self.device, fastest_precision(self.device))

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def has_int8(self) -> bool:
        """Whether 8-bit convolutions are the fastest here."""
        return self.is_cpu and has_int8_kernels()

    @property
    def fuses_optimizers(self) -> bool:
        return self.device.type in ("cpu", "cuda")

    def place(self, network: Module) -> Module:
        """Move a network here, in place."""
        return network.to(self.device, memory_format=layout_on(self.device))  # type: ignore[call-overload]

    def put(self, tensor: Tensor) -> Tensor:
        """A tensor on this device, in a layout that is safe there."""
        return (tensor.contiguous() if self.device.type == "mps" else tensor).to(self.device)

    def prepared(self, network: Module, calibration: Calibration | None = None) -> Module:
        """A faster copy of one of our networks. It is made once, and again only when the weights have changed.

        With a `calibration`, each `ResNet` or `SResNet` in it computes in 8 bits. That runs anywhere, but is
        fast only with `has_int8`.
        """
        tensors = (*network.parameters(), *network.buffers())
        key = (
            self.device,
            calibration,
            [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors],
        )
        known, faster = _prepared.get(network, (None, None))
        if known != key or network.training:
            faster = fold_batch_norms(copy.deepcopy(network))
            faster = self.place(faster if calibration is None else quantised(faster.cpu(), calibration))
            _prepared[network] = None if network.training else key, faster
        return faster

    def autocast(self) -> AbstractContextManager[Any]:
        """Our precision, whatever the caller has turned on around us."""
        if self.precision == "bfloat16":
            return torch.autocast(self.device.type, torch.bfloat16)
        is_castable = torch.amp.is_autocast_available(self.device.type)
        return torch.autocast(self.device.type, enabled=False) if is_castable else nullcontext()

    def infer(self, network: Callable[..., Any], *inputs: Tensor, **named: Tensor) -> Any:
        """Call a network that is on this device, or a method of one. Its output stays here."""
        with torch.inference_mode(), self.autocast(), _full_float32.held(self.device):
            return network(*map(self.put, inputs), **{name: self.put(x) for name, x in named.items()})

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """As `map`, for work that reads a tile and runs a network on it, with torch's threads shared out among tiles.

        Then decoding and all else between the convolutions runs in parallel too, and no thread waits for another.
        """
        threads, items = torch.get_num_threads(), iter(items)
        most = {"cpu": threads // math.ceil(threads / MOST_WORKERS), "cuda": min(threads, 2)}.get(self.device.type, 1)
        first = list(islice(items, most))
        if len(first) < 2:
            yield from map(work, chain(first, items))
            return

        def take_share() -> None:
            torch.get_num_threads()  # a thread's first call into torch would undo the setting
            torch.set_num_threads(threads // len(first))

        try:
            yield from map_threads(work, chain(first, items), len(first), take_share)
        finally:
            torch.set_num_threads(threads)  # the last setting is also that of every thread that starts later


def fastest_precision(device: torch.device) -> str:
    """bfloat16 on a CPU that has it. On any other it would be many times slower than float32."""
    has_it = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return "bfloat16" if has_it else "float32"


def as_batch(pixels: np.ndarray) -> Tensor:
    """From 8-bit images of shape (n, height, width, 3) to what a network takes."""
    return as_bytes(pixels) / 255


def as_bytes(pixels: np.ndarray) -> Tensor:
    """As `as_batch`, without a copy, for a network that starts with a `ResNet`."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def on_cpu(network: nn.Module) -> None:
    """After training, in place: ready to be stored."""
    network.zero_grad()
    network.cpu().eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


class _FullFloat32:
    """Turns off TF32 and its like, which would let a value depend on its batch.

    The switches belong to the whole process, so they go back to the user's settings when the last thread is done.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, device: torch.device) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            for owner, name, exact in _precision_switches(device):
                if (setting := getattr(owner, name)) != exact:
                    self._undo.callback(setattr, owner, name, setting)
                    setattr(owner, name, exact)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


def _precision_switches(device: torch.device) -> list[tuple[Any, str, Any]]:
    """Each switch with its exact setting.

    A switch that the user never set follows the wider one above it, and no setting can make it do so again. So the
    widest come first: one that is still inexact after those was set by the user, and can be put back as it was.
    """
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before torch 2.9
        switches = [(backends.cudnn, "allow_tf32", False), (backends.cuda.matmul, "allow_tf32", False)]
        return switches if device.type == "cuda" else []
    if device.type == "cuda":
        owners = [backends.cudnn, backends.cudnn.conv, backends.cuda.matmul]
    else:
        owners = [own for own in (backends.mkldnn.conv, backends.mkldnn.matmul) if own.fp32_precision != "none"]
    return [(owner, "fp32_precision", "ieee") for owner in [backends, *owners]] if owners else []


_full_float32 = _FullFloat32()
