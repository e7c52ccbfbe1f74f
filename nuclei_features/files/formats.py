"""What each suffix holds."""

from collections.abc import Sequence
from pathlib import Path

SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm")
TIFF_SUFFIXES = (".tif", ".tiff", ".qptiff", ".btf", ".tf2", ".tf8")
PLAIN_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, *PLAIN_SUFFIXES, *SLIDE_SUFFIXES, ".npy")

LABEL_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".bmp", ".npy", ".npz")
JSON_SUFFIXES = (".geojson", ".json", ".gz")
PARQUET_SUFFIXES = (".parquet", ".geoparquet")
XML_SUFFIXES = (".xml", ".annotations")
SEGMENTATION_SUFFIXES = (*LABEL_SUFFIXES, ".mat", *JSON_SUFFIXES, *PARQUET_SUFFIXES, ".zip", ".roi", *XML_SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
ANNOTATION_SUFFIXES = (*JSON_SUFFIXES, ".zip")
POINT_SUFFIXES = (*TABLE_SUFFIXES, *ANNOTATION_SUFFIXES)

UNREAD_IMAGES = {
    ".isyntax": "Philips iSyntax",
    ".i2syntax": "Philips iSyntax",
    ".vsi": "Olympus VSI",
    ".oir": "Olympus OIR",
    ".kfb": "KFBIO",
    ".sdpc": "Sqray SDPC",
    ".lif": "Leica LIF",
    ".nd2": "Nikon ND2",
    ".ims": "Imaris",
    ".jp2": "bare JPEG 2000",
    ".zarr": "Zarr",
}
UNREAD_SEGMENTATIONS = {
    ".qpdata": "QuPath's own data file",
    ".qpproj": "a QuPath project",
    ".ndpa": "NDP.view's annotations",
    ".shp": "a shapefile",
    ".h5": "HDF5",
    ".db": "an SQLite store",
    ".dat": "a pickle",
    ".pkl": "a pickle",
    ".pt": "a pickle",
    ".zarr": "Zarr",
}


def unknown_format(path: Path, what: str, suffixes: Sequence[str]) -> ValueError:
    """The refusal of an "image" or a "segmentation" that has none of these suffixes."""
    suffix = path.suffix.lower()
    unread, cure = (UNREAD_IMAGES, "a tiled OME-TIFF") if what == "image" else (UNREAD_SEGMENTATIONS, "GeoJSON")
    if suffix in unread:
        return ValueError(f"it is {unread[suffix]}, a format that is not supported; export it as {cure}")
    return ValueError(f"'{suffix}' is not a known kind of {what}; those are {', '.join(suffixes)}")


RECORDS = ".nuclei_features"  # the folder within an output folder that holds our records
