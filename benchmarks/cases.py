"""The inputs of `everything.py`: TNBC images, which no default was tuned on, laid out in several ways."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import roifile
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import label

import nuclei_features as nf
from nuclei_features.masks import paint

from .mosaics import TILE, write_mosaic

# Nuclei, and the images' enlargement; "tiles" is a folder of that many 256 px images instead.
CASES = {
    "100": (100, 1),
    "10k": (10_000, 1),
    "small": (10_000, 0.5),
    "large": (10_000, 2.5),
    "tiles": (1_000, 1),
    "1M": (1_000_000, 1),
}


@dataclass
class Case:
    images: Path
    segmentations: dict[str, Path]  # by format
    outlines: Path  # the one that all but the readers use
    labels: Path


def originals(folder, scale):
    for path in sorted(folder.glob("Slide_*/*.png")):
        image, mask = Image.open(path).convert("RGB"), Image.open(next(folder.glob(f"GT_*/{path.name}")))
        size = [round(scale * image.width)] * 2
        ids = Image.fromarray(label(np.asarray(mask))[0]).resize(size, Image.NEAREST)
        yield np.asarray(image.resize(size, Image.BICUBIC)), np.asarray(ids)


def prepare(name, data, folder):
    """Write a case's files, unless they are there."""
    (n, scale), folder = CASES[name], folder / name
    is_new = not (folder / "labels").exists()
    folder.mkdir(parents=True, exist_ok=True)
    if name == "tiles":
        case = Case(folder / "images", {"PNG": folder / "masks"}, folder / "masks", folder / "labels")
        if is_new:
            write_tiles(case, n, list(originals(data, scale)))
    else:
        suffixes = {"GeoJSON": "geojson", "GeoParquet": "parquet"}
        if name in ("100", "10k"):
            suffixes |= {"HoVer-Net": "json", "ImageScope": "xml", "ImageJ": "zip"}
            suffixes |= {"PNG": "png", "TIFF": "tiff", "NumPy": "npy", "MATLAB": "mat"}
        case = Case(
            folder / "a.tif",
            {key: folder / f"a.{end}" for key, end in suffixes.items()},
            folder / "a.parquet",
            folder / "labels",
        )
        if is_new:
            sources = [nf.extract_nuclei(*pair)["nucleus"].array.sources[0] for pair in originals(data, scale)]
            write_mosaic(folder / "a", n, sources)
            if "PNG" in suffixes:
                write_other_formats(case)
    if is_new:
        write_labels(case)
    return case


def write_tiles(case, n, pairs):
    random, masks = np.random.default_rng(0), case.segmentations["PNG"]
    case.images.mkdir(exist_ok=True)
    masks.mkdir(exist_ok=True)
    for i in range(n):
        image, ids = pairs[i % len(pairs)]
        y, x = random.integers(len(image) - TILE, size=2)
        Image.fromarray(image[y : y + TILE, x : x + TILE]).save(case.images / f"{i}.png", compress_level=1)
        Image.fromarray(ids[y : y + TILE, x : x + TILE].astype(np.uint16)).save(masks / f"{i}.png")


def write_other_formats(case):
    paths = case.segmentations
    rings = [np.array(f["geometry"]["coordinates"][0]) for f in json.loads(paths["GeoJSON"].read_text())["features"]]
    nuclei = {i + 1: {"contour": ring.astype(int).tolist(), "type": 1} for i, ring in enumerate(rings)}
    paths["HoVer-Net"].write_text(json.dumps({"mag": 40, "nuc": nuclei}))
    vertices = ("".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring) for ring in rings)
    regions = "".join(f'<Region Id="{i}"><Vertices>{own}</Vertices></Region>' for i, own in enumerate(vertices))
    paths["ImageScope"].write_text(f"<Annotations><Annotation><Regions>{regions}</Regions></Annotation></Annotations>")
    rois = [roifile.ImagejRoi.frompoints(ring, name=str(i)) for i, ring in enumerate(rings)]
    roifile.roiwrite(paths["ImageJ"], rois, mode="w")

    source = nf.read_nuclei(case.images, paths["GeoJSON"])["nucleus"].array.sources[0]
    ids, masks = np.zeros(source.shape, np.uint16), source.masks
    for i, (top, left) in enumerate(masks.boxes[:, :2]):
        paint(ids, masks.runs[masks.starts[i] : masks.starts[i + 1]], top, left, i + 1)
    Image.fromarray(ids).save(paths["PNG"])
    tifffile.imwrite(paths["TIFF"], ids, tile=(TILE, TILE), compression="zlib")
    np.save(paths["NumPy"], ids)
    savemat(paths["MATLAB"], {"inst_map": ids}, do_compression=True)


def write_labels(case):
    """Points on up to 1,000 nuclei, whose class is whether they are large."""
    nuclei = nf.read_nuclei(case.images, case.outlines)
    marked = nuclei.iloc[:: math.ceil(len(nuclei) / 1000)]
    areas = nf.ManualEncoder().set_output(transform="pandas").fit_transform(marked)["nucleus_area"]
    case.labels.mkdir()
    for image, rows in marked.assign(kind=np.where(areas > 0, "large", "small")).groupby("image"):
        points = [
            {"geometry": {"type": "Point", "coordinates": [x + 0.5, y + 0.5]}, "properties": {"classification": kind}}
            for x, y, kind in rows[["x", "y", "kind"]].to_numpy()
        ]
        (case.labels / f"{image}.geojson").write_text(json.dumps(points))
