"""What a trained encoder predicts with, and how the scale of its output is set."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np

from .._records import record
from ..nn import Runtime, SResNet
from ..table import NucleiArray
from ..views.batches import plain_batches
from ..views.render import render_plain
from ..views.tiles import Tile
from ..views.windows import Windows
from ._base import Chunks, in_row_order, joined, numbered, unit_length
from ._close_up import CloseUp
from ._surroundings import Surroundings

DESCRIPTOR_WEIGHT = 0.25
DESCRIPTOR_LIMIT = 4
ROWS_AT_A_TIME = 1024


@record("trained_model")
class TrainedModel:
    """Gives the close-up's encoding, standardised and of unit length, followed by its weighted descriptors.

    With `surroundings`, all those are multiplied by `close_up_weight`, and the surroundings come after them.

    Attributes
    ----------
    mean, scale : arrays
        Of the encoding's columns, then of the descriptors.
    length_floor : float
        A standardised encoding that is shorter than this is not stretched to unit length.
    descriptor_weight, descriptor_limit : float
        A standardised descriptor is clipped at the limit, and multiplied by the weight.
    """

    close_up: Annotated[CloseUp, "close_up"]
    precision: Annotated[str, "precision"]
    mean: Annotated[np.ndarray, "mean"]
    scale: Annotated[np.ndarray, "scale"]
    length_floor: Annotated[float, "length_floor"]
    descriptor_weight: Annotated[float, "descriptor_weight"]
    descriptor_limit: Annotated[float, "descriptor_limit"]
    close_up_weight: Annotated[float, "close_up_weight"]
    surroundings: Annotated[Surroundings | None, "surroundings"]

    def encode(self, nuclei: NucleiArray, tiles_of: Callable[[NucleiArray], Iterable[Tile]], device: Any) -> Chunks:
        runtime = Runtime.on(device, self.precision)
        network = self.close_up.prepared(runtime)
        if self.surroundings is None:
            yield from self._close_ups(tiles_of(nuclei), network, runtime)
            return

        def completed(chunk: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            rows, around = chunk
            close = in_row_order(list(self._close_ups(tiles_of(nuclei[rows]), network, runtime)))
            return rows, np.hstack([self.close_up_weight * close, around])

        # A part at a time, so that the close-up finds its images still decoded.
        yield from runtime.map(completed, _gathered(self.surroundings.encode(nuclei, runtime)))

    def _close_ups(self, tiles: Iterable[Tile], network: SResNet, runtime: Runtime) -> Chunks:
        for rows, views in plain_batches(tiles, 128 if runtime.is_cpu else 1024, self.close_up.framing):
            scaled = (self.close_up.read(views, network, runtime).joined() - self.mean) / self.scale
            encoding, descriptors = np.hsplit(scaled, [network.out_features])
            descriptors = self.descriptor_weight * descriptors.clip(-self.descriptor_limit, self.descriptor_limit)
            yield rows, np.hstack([unit_length(encoding, self.length_floor), descriptors])


def _gathered(chunks: Chunks) -> Chunks:
    """Small chunks joined into ones that are worth a pass of their own."""
    waiting, count = [], 0
    for chunk in chunks:
        waiting.append(chunk)
        count += len(chunk[0])
        if count >= ROWS_AT_A_TIME:
            yield joined(waiting)
            waiting, count = [], 0
    if waiting:
        yield joined(waiting)


class Calibrated(NamedTuple):
    model: TrainedModel
    columns: list[str]  # without the encoder's prefix
    spread: float  # the encoding's deviation over its size; near 0 if it has collapsed


def calibrate(
    close_up: CloseUp,
    windows: Windows,
    rows: np.ndarray,
    runtime: Runtime,
    surroundings: Surroundings | None,
    close_up_weight: float,
) -> Calibrated:
    """Set the scale of the output from the plain views of some rows. The close-up takes the surroundings' precision."""
    if surroundings is not None and surroundings.calibration is not None:
        close_up = close_up.in_8_bits(windows, rows)
    network, n = close_up.prepared(runtime), close_up.network.out_features
    parts = [close_up.read(views, network, runtime) for views in render_plain(windows, rows, 64)]
    raw, descriptors = np.concatenate([part.joined() for part in parts]), list(parts[0].descriptors)
    deviation, size = raw.std(axis=0), np.abs(raw[:, :n]).mean() + 1e-12
    # The floors keep a nearly constant column from turning rounding noise into a feature.
    floors = np.r_[np.full(n, 0.05 * size), np.full(len(descriptors), 0.005)].astype(np.float32)
    model = TrainedModel(
        close_up,
        runtime.precision,
        mean=raw.mean(axis=0),
        scale=deviation + floors,
        length_floor=1,
        descriptor_weight=DESCRIPTOR_WEIGHT,
        descriptor_limit=DESCRIPTOR_LIMIT,
        close_up_weight=close_up_weight,
        surroundings=surroundings,
    )
    around = numbered("context", 0 if surroundings is None else surroundings.network.out_features)
    return Calibrated(model, [*map(str, range(n)), *descriptors, *around], float(deviation[:n].mean() / size))
