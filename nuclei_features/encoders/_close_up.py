"""The close-up: a small network that looks at one nucleus at a time."""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch

from .._records import record
from ..nn import Calibration, Runtime, SResNet, calibrated
from ..views.augment import ANY_LAB
from ..views.descriptors import Descriptors
from ..views.render import render
from ..views.windows import Framing, Windows

CALIBRATION_VIEWS = 128

Views = dict[str, torch.Tensor]


class Readings(NamedTuple):
    """What is measured of some nuclei, before any scaling."""

    encoding: np.ndarray
    descriptors: dict[str, np.ndarray]

    def joined(self) -> np.ndarray:
        return np.column_stack([self.encoding, *self.descriptors.values()])


@record("close_up")
class CloseUp:
    """A network, the views that it is shown, and the plain measurements that are taken of the same views.

    With a `calibration`, the network computes in 8 bits.
    """

    network: Annotated[SResNet, "network"]
    framing: Annotated[Framing, "framing"]
    descriptors: Annotated[Descriptors | None, "descriptors"]
    calibration: Annotated[Calibration | None, "calibration"] = None

    def inputs(self, views: Views) -> Views:
        """The channels of the views that the network sees."""
        return {name: view[:, : self.network.config["in_channels"]] for name, view in views.items()}

    def in_8_bits(self, windows: Windows, rows: np.ndarray) -> Self:
        """Calibrated on some of these rows, as they are and in any stain."""
        random = np.random.default_rng(0)
        rows = random.choice(rows, CALIBRATION_VIEWS)
        views = render(windows, rows), render(windows, rows, ANY_LAB.draw(len(rows), random))
        return replace(self, calibration=calibrated(self.network, map(self.inputs, views)))

    def prepared(self, runtime: Runtime) -> SResNet:
        return runtime.prepared(self.network, self.calibration)

    def read(self, views: Views, prepared: SResNet, runtime: Runtime) -> Readings:
        """`prepared` is what the method of that name gives."""
        encoding = runtime.infer(prepared, **self.inputs(views)).float().cpu().numpy()
        described = {} if self.descriptors is None else self.descriptors.measure(views)
        return Readings(encoding, {name: values.numpy() for name, values in described.items()})
