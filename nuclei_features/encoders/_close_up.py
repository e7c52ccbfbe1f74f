"""The close-up: a small network that looks at one nucleus at a time."""

from typing import Annotated, NamedTuple

import numpy as np
import torch

from .._records import record
from ..nn import Runtime, SResNet
from ..views.descriptors import Descriptors
from ..views.windows import Framing

Views = dict[str, torch.Tensor]


class Readings(NamedTuple):
    """What is measured of some nuclei, before any scaling."""

    encoding: np.ndarray
    descriptors: dict[str, np.ndarray]

    def joined(self) -> np.ndarray:
        return np.column_stack([self.encoding, *self.descriptors.values()])


@record("close_up")
class CloseUp:
    """A network, the views that it is shown, and the plain measurements that are taken of the same views."""

    network: Annotated[SResNet, "network"]
    framing: Annotated[Framing, "framing"]
    descriptors: Annotated[Descriptors | None, "descriptors"]

    def inputs(self, views: Views) -> Views:
        """The channels of the views that the network sees."""
        return {name: view[:, : self.network.config["in_channels"]] for name, view in views.items()}

    def read(self, views: Views, prepared: SResNet, runtime: Runtime) -> Readings:
        """`prepared` is the runtime's copy of the network."""
        encoding = runtime.infer(prepared, **self.inputs(views)).float().cpu().numpy()
        described = {} if self.descriptors is None else self.descriptors.measure(views)
        return Readings(encoding, {name: values.numpy() for name, values in described.items()})
