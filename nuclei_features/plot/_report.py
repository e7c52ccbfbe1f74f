"""The pictures on one page."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from .._extras import require
from ..files.atomic import atomic_write
from ..files.names import first_few
from ..files.outputs import check_file
from ..selection import ImageKFold, affordable_k
from ..table import as_nuclei
from ..views.tiles import sample_rows
from ._fits import confusion, filters, search_curve, trained_part, training_curve
from ._nuclei import embedding, gallery, neighbors, outlines

N_CLUSTERS = 8
QUOTAS = (30_000, 20_000)  # labelled and unlabelled rows
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Nuclei report</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }}
h2 {{ margin: 2.5rem 0 0 }}
img {{ max-width: 100% }}
</style>
<h1>Nuclei report</h1>
<p>{summary}</p>
{sections}
</html>
"""


def write_report(
    nuclei: pd.DataFrame, encoder: Any, path: str | Path, *, y: str | None = None, search: Any = None
) -> None:
    """Write every picture that applies to one HTML page, which needs no other file and no network.

    Of a large table, it shows patches of tissue with 30,000 labelled and 20,000 unlabelled nuclei.

    Parameters
    ----------
    nuclei : DataFrame
    encoder : fitted encoder
    path : path
    y : str, optional
        The column of labels; by default `label`, or else `type`, if there is one.
    search : EncoderSearch or its `results_`, optional
    """
    pyplot = require("matplotlib.pyplot", "plot")
    if not len(nuclei):
        raise ValueError("the table has no nuclei to report on")
    path = check_file(path, "path", (file for source in as_nuclei(nuclei).sources for file in source.paths))
    y = y or next((name for name in ("label", "type") if name in nuclei and nuclei[name].notna().any()), None)
    known, total = nuclei[y].notna().to_numpy() if y else np.zeros(len(nuclei), bool), len(nuclei)
    nuclei, sections = nuclei.iloc[sample_rows(as_nuclei(nuclei), known, QUOTAS, np.random.default_rng(0))], []
    for title, caption, figure in _pictures(nuclei, encoder, y, encoder if hasattr(encoder, "results_") else search):
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=110)
        pyplot.close(figure)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        sections.append(f'<h2>{title}</h2>\n<p>{escape(caption)}</p>\n<img alt="{title}" src="{source}">')
    names = [source.name for source in as_nuclei(nuclei).sources]
    count = f"{total:,}" if len(nuclei) == total else f"A sample of {len(nuclei):,} of {total:,}"
    summary = f"{count} nuclei, encoded by {type(encoder).__name__}, from {len(names)} images: "
    summary += first_few(names, 20)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary:
        temporary.write_text(PAGE.format(summary=escape(summary), sections="\n".join(sections)), encoding="utf-8")


def _pictures(nuclei: pd.DataFrame, encoder: Any, y: str | None, search: Any) -> Iterator[tuple[str, str, Any]]:
    features = np.asarray(encoder.transform(nuclei))
    clusters = KMeans(min(N_CLUSTERS, len(np.unique(features, axis=0))), random_state=0).fit_predict(features)
    by, meaning = (y, y) if y else (clusters, "cluster")
    if y:
        yield ("Classes", f"Random nuclei of each {y}, at one scale, with the number of each.", gallery(nuclei, y))
    yield "Clusters", "Random nuclei of each k-means cluster of the features.", gallery(nuclei, clusters)
    yield "Embedding", f"Two principal components, coloured by {meaning}.", embedding(nuclei, features, by)
    rows = np.random.default_rng(0).permutation(len(nuclei))[:6]
    yield ("Neighbours", "Random nuclei, and those with the nearest features.", neighbors(nuclei, features, rows))
    yield "Tissue", f"Outlines, coloured by {meaning}.", outlines(nuclei, by)
    if y and (known := nuclei[y].notna().to_numpy()).sum() >= 15 and nuclei[y].nunique() > 1:
        labels, splits = nuclei[y][known].astype(str), list(ImageKFold(3).split(nuclei[known]))
        k = affordable_k(min(len(train) for train, _ in splits))
        predicted = cross_val_predict(KNeighborsClassifier(k), features[known], labels, cv=splits)
        caption = (
            f"kNN with k = {k}, in three folds of whole images (of strips, if there are fewer than three). "
            "The encoder is not refitted, so this reads high if it learned from these labels."
        )
        yield "Confusion", caption, confusion(labels, predicted)
    if trained_part(encoder, "history_") is not None:
        yield "Filters", "The first layer's weights on red, green and blue.", filters(encoder)
        yield "Training", "The loss at each step.", training_curve(encoder)
    if search is not None:
        yield "Search", "The validation score of each trial.", search_curve(search)
