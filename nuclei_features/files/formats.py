"""What each suffix holds."""

from . import geojson, geoparquet, imagej, imagescope

SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".dcm")

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
PLAIN_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, *PLAIN_SUFFIXES, *SLIDE_SUFFIXES, ".npy")
LABEL_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".bmp", ".npy", ".npz")
JSON_SUFFIXES = (".geojson", ".json", ".gz")
OUTLINE_READERS = {
    **dict.fromkeys(JSON_SUFFIXES, geojson.read_outlines),
    **dict.fromkeys((".parquet", ".geoparquet"), geoparquet.read_outlines),
    **dict.fromkeys((".zip", ".roi"), imagej.read_outlines),
    ".xml": imagescope.read_outlines,
}
SEGMENTATION_SUFFIXES = (*LABEL_SUFFIXES, ".mat", *OUTLINE_READERS)
