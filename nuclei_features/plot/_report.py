"""One page that says how far to believe a classifier or a clustering."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._extras import require
from .._labels import class_name
from ..encoders import Encoder
from ..export import grouping
from ..files.atomic import atomic_write
from ..files.names import first_few
from ..files.outputs import check_file
from ..masks import Segmentation
from ..phenotypes import NucleiClassifier, NucleiClusterer, Phenotyper, draw_rows, learns_from_labels
from ..selection import slide_effect
from ..table import as_nuclei, make_table
from ._cohort import composition
from ._fits import confusion_of, filters, search_curve, trained_part, training_curve
from ._nuclei import densest_region, embedding, gallery, neighbors, outlines, visible_in
from ._page import page, paragraph, picture, section, side_by_side, table

N_CLUSTERS, N_FIELDS = 8, 6
FIELD_UM, LARGEST_FIELD = 300, 1400  # the latter in pixels
ROW = "report_row"


def write_report(
    nuclei: pd.DataFrame,
    encoder: Any,
    path: str | Path,
    *,
    y: str | None = None,
    search: Any = None,
    total: int | None = None,
) -> None:
    """Write one HTML page, which needs no other file and no network, on how far to believe a model.

    It has the scores, the classes on the tissue and in each image, the slide effect, and pictures of the features. Of
    a large table it encodes the same sample that a `NucleiClassifier` learns from.

    Parameters
    ----------
    nuclei : DataFrame
    encoder : fitted NucleiClassifier, NucleiClusterer or encoder
        For an encoder, the page shows what `NucleiClassifier` learns with it from the labels; without any, clusters.
    path : path
    y : str, optional
        The column of labels; by default `label`, or else `type`, if there is one.
    search : EncoderSearch or its `results_`, optional
    total : int, optional
        The number of nuclei that the images have, if the table is only a sample of them.
    """
    require("matplotlib.pyplot", "plot")
    if not len(nuclei):
        raise ValueError("the table has no nuclei to report on")
    path = check_file(path, "path", (file for source in as_nuclei(nuclei).sources for file in source.paths))
    y = y or next((name for name in ("label", "type") if name in nuclei and nuclei[name].notna().any()), None)
    findings = _Findings.of(nuclei, encoder, y)
    search = encoder if hasattr(encoder, "results_") else search
    parts = [_opening(findings, total or len(nuclei)), *_trust(findings), *_classes(findings), *_features(findings)]
    parts += _training(findings.encoder, search)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary:
        temporary.write_text(page("Nuclei report", parts), encoding="utf-8")


@dataclass(frozen=True)
class _KnownFeatures:
    """Stands in for a fitted encoder, for rows that have the column `ROW`."""

    features: np.ndarray
    has_seen_labels: bool

    def transform(self, nuclei: pd.DataFrame) -> np.ndarray:
        return self.features[nuclei[ROW].to_numpy()]


@dataclass(frozen=True)
class _Findings:
    """A model, and what it says of a `pool` of nuclei that were drawn without regard to their labels."""

    model: Phenotyper | None  # None if there are too few nuclei for one
    is_given: bool
    encoder: Any
    whole: pd.DataFrame
    pool: pd.DataFrame
    features: np.ndarray
    labelled: pd.DataFrame  # with the column `label`

    @classmethod
    def of(cls, nuclei: pd.DataFrame, given: Any, y: str | None) -> "_Findings":
        is_model = isinstance(given, Phenotyper)
        encoder, model = (given.encoder_, given) if is_model else (given, None)
        codes, classes = (np.full(len(nuclei), -1), []) if y is None else grouping(nuclei, y, "y")
        pool, labelled = draw_rows(as_nuclei(nuclei), codes)
        labels = np.array([*classes, None], object)[codes]
        rows = pool if is_model else np.union1d(pool, labelled)
        features = np.asarray(encoder.transform(nuclei.iloc[rows]), np.float32)
        if not is_model:
            known = _KnownFeatures(features, learns_from_labels(encoder))
            model = _learned(known, nuclei.iloc[rows].assign(**{ROW: np.arange(len(rows))}), labels[rows])
            features = features[np.searchsorted(rows, pool)]
        return cls(
            model,
            is_model,
            encoder,
            nuclei,
            nuclei.iloc[pool],
            features,
            nuclei.iloc[labelled].assign(label=labels[labelled]),
        )

    @property
    def noun(self) -> str:
        return "predicted class" if isinstance(self.model, NucleiClassifier) else "cluster"

    def classes(self, features: np.ndarray) -> pd.Categorical | None:
        """With all the model's as categories, so that each has one colour throughout."""
        if self.model is None:
            return None
        return pd.Categorical(self.model.from_features(features)["class"], self.model.classes_)


def _learned(encoder: Any, nuclei: pd.DataFrame, labels: np.ndarray) -> Phenotyper | None:
    if pd.Series(labels).nunique() > 1:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the page has the caveats
            return NucleiClassifier(encoder, verbose=False).fit(nuclei, labels)
    return NucleiClusterer(encoder, min(N_CLUSTERS, len(nuclei))).fit(nuclei) if len(nuclei) > 1 else None


def _opening(findings: _Findings, total: int) -> str:
    names = [source.name for source in as_nuclei(findings.pool).sources]
    text = f"{total:,} nuclei in {len(names):,} image{'s' if len(names) > 1 else ''} ({first_few(names, 5)}), "
    text += f"encoded by {type(findings.encoder).__name__}."
    if len(findings.pool) < total:
        text += f" A sample of {len(findings.pool):,} of {total:,} nuclei, in patches from every image, is shown."
    return paragraph(text)


def _trust(findings: _Findings) -> Iterator[str]:
    if isinstance(findings.model, NucleiClassifier):
        yield _scores(findings.model, findings)
    if len(as_nuclei(findings.pool).sources) > 1:
        own, chance = slide_effect(findings.pool, findings.features)[["own_image", "chance"]]
        yield section(
            "Slide effect",
            f"Of the ten nuclei whose features are nearest to a nucleus's, {own:.0%} are from its own image; chance "
            f"would give {chance:.0%}. Some excess is real, since images differ in their cells and neighbours share "
            "their surroundings. The more there is, the more the features may follow the slide; scores from held-out "
            "images show whether classes carry over to others all the same.",
        )


def _scores(model: NucleiClassifier, findings: _Findings) -> str:
    scores, caveats = model.scores_, model.caveats_
    shown = scores.drop(columns="labels").map(lambda value: "?" if np.isnan(value) else f"{value:.2f}")
    columns = {"class": list(map(class_name, scores.index)), "labels": scores["labels"].map("{:,}".format)}
    columns |= {"precision": shown["precision"], "recall": shown["recall"], "F1": shown["f1"]}
    columns["95% interval"] = shown["f1_low"] + " to " + shown["f1_high"]
    whose = "from the fit of the classifier in use" if findings.is_given else "of a classifier fitted to these labels"
    caption = (
        f"{model.describe().splitlines()[0]}. These scores are {whose}. Precision is the share of a predicted class "
        "that is right, recall is the share of a true class that is found, and F1 joins the two."
    )
    parts = [table(pd.DataFrame(columns))]
    if model.confusion_.to_numpy().any():
        parts.append(
            picture(confusion_of(model.confusion_), "Held-out labels against their predicted classes, as plain counts")
        )
    warned = (paragraph(f"{caveat[0].upper()}{caveat[1:]}.", "warning") for caveat in caveats)
    return section("Scores", caption, *warned, side_by_side(*parts))


def _classes(findings: _Findings) -> Iterator[str]:
    pool, noun, classes = findings.pool, findings.noun, findings.classes(findings.features)
    fields = (picture(field, "Outlines on the tissue", "jpeg") for field in _fields(findings, classes))
    caption = f"Every nucleus in a field, coloured by its {noun}, in images that span the range of their make-up."
    yield section("Tissue", caption, side_by_side(*fields, even=True))
    if classes is not None and len(as_nuclei(pool).sources) > 1:
        caption = f"The share of each {noun}. One that fills a few images and lacks in the rest may be their stain."
        yield section("Images", caption, picture(composition(pool, classes), "The make-up of each image"))
    title = "Predicted classes" if isinstance(findings.model, NucleiClassifier) else "Clusters"
    caption = f"Random nuclei of each {noun}, at one scale, with the number that the sample has."
    yield section(title, caption, picture(gallery(pool, classes), title, "jpeg"))
    if len(findings.labelled):
        caption = "Random labelled nuclei of each class."
        yield section("Labels", caption, picture(gallery(findings.labelled, "label"), "Labels", "jpeg"))


def _fields(findings: _Findings, classes: pd.Categorical | None) -> Iterator[Any]:
    """The sample has only patches, so each field's nuclei are taken from its image's own masks."""
    array = as_nuclei(findings.pool)
    sources, whole_rows = list(array.by_source()), dict(as_nuclei(findings.whole).by_source())
    if classes is not None:
        is_commonest = classes.codes == np.bincount(classes.codes).argmax()
        sources.sort(key=lambda pair: -is_commonest[pair[1]].mean())
    for turn in np.unique(np.linspace(0, len(sources) - 1, N_FIELDS).round().astype(int)):
        source, rows = sources[turn]
        side = min(round(FIELD_UM / source.mpp), LARGEST_FIELD) if source.mpp else LARGEST_FIELD // 2
        region = densest_region(source, array.positions[rows], side)
        is_ours = isinstance(findings.encoder, Encoder)  # any other may need the table's own columns
        own = make_table(source, Segmentation(source.masks)) if is_ours else findings.whole.iloc[whole_rows[source]]
        field = own[visible_in(source.masks.boxes[as_nuclei(own).positions], region)]
        features = findings.encoder.transform(field)
        yield outlines(field, findings.classes(features), region=region)


def _features(findings: _Findings) -> Iterator[str]:
    pool, features = findings.pool, findings.features
    caption = f"The two principal components of the features, coloured by {findings.noun}, and the nuclei found there."
    figure = embedding(pool, features, findings.classes(features))
    yield section("Embedding", caption, picture(figure, "Embedding", "jpeg"))
    rows = np.random.default_rng(0).permutation(len(pool))[:6]
    caption = "Random nuclei, and those with the nearest features."
    yield section("Neighbours", caption, picture(neighbors(pool, features, rows), "Neighbours", "jpeg"))


def _training(encoder: Any, search: Any) -> Iterator[str]:
    if trained_part(encoder, "history_") is not None:
        yield section(
            "Filters", "The first layer's weights on red, green and blue.", picture(filters(encoder), "Filters")
        )
        yield section("Training", "The loss at each step.", picture(training_curve(encoder), "Training"))
    if search is not None:
        yield section("Search", "The validation score of each trial.", picture(search_curve(search), "Search"))
