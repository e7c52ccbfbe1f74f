"""Pictures of many images at once."""

from typing import Any

import numpy as np
import pandas as pd

from ..table import as_nuclei
from ._canvas import add_legend, classes_of, new_axes, shortened
from ._colours import colours

MOST_NAMED = 60


def composition(nuclei: pd.DataFrame, by: Any = "type") -> Any:
    """A bar for each image with the share of each class, in the order of the commonest class's share."""
    codes, names = classes_of(nuclei, by)
    counts = pd.crosstab(np.asarray(as_nuclei(nuclei).image_names()), codes)
    shares = counts.div(counts.sum(axis=1), axis=0)
    shares = shares.sort_values(counts.sum().idxmax(), ascending=False, kind="stable")
    figure, axes = new_axes(8, 1.3 + 0.22 * min(len(shares), MOST_NAMED))
    rows, is_named = np.arange(len(shares)), len(shares) <= MOST_NAMED
    starts = shares.cumsum(axis=1) - shares
    for code, colour in zip(shares.columns, colours(shares.columns.to_numpy()), strict=True):
        if is_named:
            axes.barh(rows, shares[code], left=starts[code], color=colour)
        else:
            axes.fill_betweenx(rows, starts[code], starts[code] + shares[code], step="mid", color=colour, lw=0)
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5), xlabel="share of the image's nuclei")
    axes.xaxis.set_major_formatter("{x:.0%}")
    if is_named:
        axes.set_yticks(rows, map(shortened, shares.index), fontsize=8)
    else:
        axes.set(yticks=[], ylabel=f"{len(shares):,} images")
    add_legend(figure, names)
    return figure
