"""The slides of a run, and where each one's nuclei come from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from .._digest import digest
from ..files.errors import reading
from ..files.fingerprint import fingerprint
from ..files.frame import check_origin
from ..files.pairing import Pair, image_files, pair_files
from ..files.points import holds_points
from ..images import pixel_sizes, stated_pixel_size
from ..table import as_nuclei, labels_from, read_with_notes
from ._kept import keep, restore


@dataclass(frozen=True)
class Slide:
    """An image with its settled pixel size, and with outlines, points or neither.

    `finder` is the identity of the network that outlines its nuclei, if no file does. With a `scratch` folder, its
    nuclei are kept there when they are first read. `labels` are further inputs, which no output may replace.
    """

    name: str
    image: Path
    mpp: float | None
    segmentation: Path | None = None
    kind: str | None = None
    origin: str | None = None
    finder: str | None = None
    scratch: Path | None = None
    labels: tuple[Path, ...] = ()
    verbose: bool = False

    @property
    def files(self) -> list[Path]:
        return [self.image] if self.segmentation is None else [self.image, self.segmentation]

    @property
    def settings(self) -> dict[str, Any]:
        """With the files, all that its nuclei depend on."""
        return {"mpp": self.mpp, "kind": self.kind, "origin": self.origin, "finder": self.finder}

    def fingerprints(self) -> list[str]:
        return [fingerprint(path) for path in self.files]

    def check_image(self) -> None:
        """Raise whatever is wrong with the image's header."""
        with reading(self.image):
            stated_pixel_size(self.image)

    def kept_folder(self) -> Path:
        """Its own corner of `scratch`, beside those that it had with other files or settings."""
        assert self.scratch is not None
        return self.scratch / digest(self.name) / digest(self.fingerprints(), self.settings, __version__)

    def read(self) -> tuple[pd.DataFrame, list[str]]:
        """The nuclei table, and notes on what its segmentation holds besides nuclei."""
        if self.scratch is None:
            return self._read()
        folder = self.kept_folder()
        if (table := restore(folder, self.name, self.image, self.mpp, self.files[1:])) is not None:
            return table, []
        table, notes = self._read()
        return keep(table, folder), notes

    def read_labels(self, table: pd.DataFrame, *, by_type: bool) -> tuple[np.ndarray, list[str]]:
        """Each row's label or None, from its files of labels or else `by_type`; and notes on those files."""
        if self.labels and len(table):
            nuclei = as_nuclei(table)
            labels, notes = labels_from(list(self.labels), nuclei.sources[0])
            return labels[nuclei.positions], notes
        has_types = by_type and "type" in table
        return table["type"].to_numpy(object, na_value=None) if has_types else np.full(len(table), None), []

    def _read(self) -> tuple[pd.DataFrame, list[str]]:
        if self.finder is None and self.segmentation is not None:
            pair = Pair(self.name, self.image, self.segmentation)
            return read_with_notes(pair, self.mpp, self.kind, origin=self.origin)
        from ..detection import find_nuclei

        is_sized = self.mpp is not None
        return find_nuclei(
            self.image,
            points=self.segmentation,
            mpp=self.mpp,
            override_mpp=is_sized,
            origin=self.origin,
            verbose=self.verbose,
        ), []


def list_slides(
    images: str | Path,
    segmentations: str | Path | None,
    *,
    mpp: float | None = None,
    override_mpp: bool = False,
    kind: str | None = None,
    origin: str | None = None,
    out: str | Path | None = None,
    outlines: bool = True,
    verbose: bool = False,
) -> list[Slide]:
    """Each image with its file of outlines or points; or, if `segmentations` is None, all images by themselves.

    `out` is the folder that the run will write to. Without `outlines`, every file is taken as one of points.
    """
    check_origin(origin)
    if segmentations is None:
        slides = bare_slides(image_files(images), mpp, override_mpp)
    else:
        check_apart(out, segmentations)
        pairs = pair_files(images, segmentations, points=True)
        bare = bare_slides({pair.name: pair.image for pair in pairs}, mpp, override_mpp)
        slides = [
            replace(slide, segmentation=pair.segmentation.absolute(), kind=kind, origin=origin)
            for slide, pair in zip(bare, pairs, strict=True)
        ]
    files = {slide.segmentation for slide in slides if slide.segmentation}
    outlined = {path for path in files if outlines and not holds_points(path)}
    if all(slide.segmentation in outlined for slide in slides):
        return slides
    from ..detection import finder_identity  # only now, because it imports torch

    finder = finder_identity()
    return [
        slide if slide.segmentation in outlined else replace(slide, finder=finder, verbose=verbose) for slide in slides
    ]


def bare_slides(images: dict[str, Path], mpp: float | None, override_mpp: bool) -> list[Slide]:
    sizes = pixel_sizes(list(images.values()), mpp, override_mpp)
    return [Slide(name, path.absolute(), size) for (name, path), size in zip(images.items(), sizes, strict=True)]


def check_apart(out: str | Path | None, inputs: str | Path) -> None:
    """Outputs are named after their images, so in a folder of such inputs the next run would read them."""
    folder = Path(inputs).expanduser()
    if out is not None and folder.is_dir() and Path(out).expanduser().resolve() == folder.resolve():
        raise ValueError(
            f"{out} holds inputs that we did not write, and outputs would be mistaken for them; "
            "choose another folder with --out"
        )
