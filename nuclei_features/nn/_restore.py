"""Building networks without touching torch's global generator."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

_lock = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers made inside draw their weights from `seed`; the global generator is put back afterwards."""
    with _lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def restore(kind: Any, config: Mapping[str, Any], state: Mapping[str, Any]) -> Any:
    """A network of this class and configuration with these weights, in evaluation mode."""
    with seeded(0):
        network = kind(**config)
    network.load_state_dict({name: torch.asarray(value, copy=True) for name, value in state.items()})
    return network.eval()
