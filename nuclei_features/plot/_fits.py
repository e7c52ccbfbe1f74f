"""Pictures of what a fit did."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ..table import match_rows
from ._canvas import mosaic, new_axes, plain, shortened
from ._colours import PALETTE, palette


def trained_part(encoder: Any, attribute: str) -> Any:
    """The encoder that has this attribute, looking inside those that wrap another; or None."""
    while encoder is not None and not hasattr(encoder, attribute):
        encoder = getattr(encoder, "encoder_", None) or getattr(encoder, "best_encoder_", None)
    return encoder


def _attribute(encoder: Any, attribute: str) -> Any:
    if (part := trained_part(encoder, attribute)) is None:
        raise ValueError(f"{type(encoder).__name__} has no {attribute}; pass a fitted encoder that has a network")
    return getattr(part, attribute)


def filters(encoder: Any) -> Any:
    """The first layer's filters as RGB tiles, scaled from the least to the greatest weight of them all."""
    first = next(weight for weight in _attribute(encoder, "network_").parameters() if weight.ndim == 4)
    weights = first.detach().cpu().numpy()[:, :3].transpose(0, 2, 3, 1)
    tiles = (255 * (weights - weights.min()) / np.ptp(weights)).astype(np.uint8).repeat(12, axis=1).repeat(12, axis=2)
    cells = np.arange(math.ceil(len(tiles) / 8) * 8).reshape(-1, 8)
    figure, axes = new_axes(6, 0.75 * len(cells) + 0.1)
    mosaic(tiles, np.where(cells < len(tiles), cells, -1), axes)
    return figure


def training_curve(encoder: Any) -> Any:
    """The loss at each step, and its running mean."""
    history = _attribute(encoder, "history_")
    figure, axes = new_axes(6, 3.5)
    axes.plot(history["step"], history["loss"], color=PALETTE[2], alpha=0.3, lw=1)
    smooth = history["loss"].rolling(len(history) // 25 + 1, center=True, min_periods=1).mean()
    axes.plot(history["step"], smooth, color=PALETTE[2])
    spans_decades = history["loss"].max() > 20 * history["loss"].min() > 0
    axes.set(xlabel="step", ylabel="loss", yscale="log" if spans_decades else "linear")
    return figure


def search_curve(search: Any) -> Any:
    """Each trial's score, and the best so far. Takes an `EncoderSearch` or its `results_`."""
    results = getattr(search, "results_", search)
    figure, axes = new_axes(6, 3.5)
    handles = axes.step(results.index, results["score"].cummax().ffill(), where="post", color="grey")
    names = ["best so far"]
    for i, (name, trials) in enumerate(results.dropna(subset="score").groupby("encoder")):
        handles.append(axes.scatter(trials.index, trials["score"], color=palette(i + 1)[i], zorder=3))
        names.append(plain(name))
    if len(stopped := results.index[results["score"].isna()]):
        handles += axes.plot(stopped, [0.03] * len(stopped), "kx", transform=axes.get_xaxis_transform())
        names.append("pruned or failed")
    axes.set(xlabel="trial", ylabel="validation score")
    axes.margins(y=0.15)
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(handles, names, loc="outside right upper", frameon=False)
    return figure


def confusion(y_true: Any, y_pred: Any) -> Any:
    """Counts, shaded by their share of the true class. Rows whose true class is missing are left out.

    Two Series are matched by their index.
    """
    y_pred = match_rows(y_true, y_pred, "y_pred")
    pairs = pd.DataFrame({"true": np.asarray(y_true, object), "predicted": np.asarray(y_pred, object)}).dropna()
    counts = pd.crosstab(pairs["true"], pairs["predicted"])
    classes = counts.index.union(counts.columns)
    return confusion_of(counts.reindex(index=classes, columns=classes, fill_value=0))


def confusion_of(table: pd.DataFrame) -> Any:
    """From counts with a row for each true class, and a column for each predicted one."""
    counts, classes = table.to_numpy(), table.index
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, axes = new_axes(*[2 + 0.45 * len(classes)] * 2)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(classes)), map(shortened, classes), rotation=40, ha="right")
    axes.set_yticks(range(len(classes)), map(shortened, classes))
    axes.set(xlabel="predicted", ylabel="true", title=f"accuracy {np.trace(counts) / counts.sum():.1%}")
    return figure
