"""What the header of a TIFF, OME-TIFF or QPTIFF says of its first image."""

import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from ._pixel_size import plausible
from ._rgb import NOT_BRIGHTFIELD, Alpha

MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0}
MICRONS |= {"mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS_PER_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
SCANNER_FORMATS = {"svs", "philips", "bif", "scn", "ndpi"}
PLAIN_COLOURS = ("RGB", "MINISBLACK", "MINISWHITE", "PALETTE")
ALPHAS: dict[int, Alpha] = {1: "premultiplied", 2: "straight"}
MARKER = re.compile(
    r"dapi|hoechst|dna|fitc|tritc|texas|alexa|opal|atto|[gryc]fp|cherry|pan-?ck|ki-?67|\b(cy|af|cd) ?\d", re.I
)


def is_scanner_format(tiff: tifffile.TiffFile) -> bool:
    return tiff.pages.first.is_tiled and bool(tiff.flags & SCANNER_FORMATS)


def _ome_pixels(tiff: tifffile.TiffFile) -> ElementTree.Element:
    """The OME header's description of the image; an empty one if there is none."""
    found = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.ome_metadata else None
    return ElementTree.Element("Pixels") if found is None else found


def pixel_size(tiff: tifffile.TiffFile) -> float | None:
    """OME's size, unless only the resolution tags give a plausible one."""
    ome, page = _ome_pixels(tiff), tiff.pages.first
    from_ome = float(ome.get("PhysicalSizeX", 0)) * MICRONS.get(ome.get("PhysicalSizeXUnit", "µm"), 0)
    unit = MICRONS_PER_RESOLUTION_UNIT.get(page.resolutionunit, 0)
    unit = MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""), unit)
    from_tags = unit / page.resolution[0] if page.resolution[0] else 0
    return plausible(from_ome) or plausible(from_tags) or from_ome or from_tags or None


def significant_bits(tiff: tifffile.TiffFile) -> int | None:
    """How many bits of each integer are in use, if fewer than it has."""
    page = tiff.series[0].keyframe
    stated = [int(_ome_pixels(tiff).get("SignificantBits", 0)), page.bitspersample]
    # Some programs note the brightest pixel here, so only the top of a whole number of bits counts.
    top = page.tags.valueof("MaxSampleValue", 0)
    top = int(max(top) if isinstance(top, tuple) else top)
    if top & (top + 1) == 0:
        stated.append(top.bit_length())
    available = 8 * tiff.series[0].dtype.itemsize
    return min((bits for bits in stated if isinstance(bits, int) and 8 <= bits < available), default=None)


def alpha_of(page: Any) -> Alpha:
    return ALPHAS.get(page.extrasamples[0]) if page.photometric == 2 and page.extrasamples else None


def colour_order(tiff: tifffile.TiffFile, n_channels: int) -> list[int]:
    """Where red, green and blue are among the channels. Whatever is not brightfield RGB is refused."""
    series = tiff.series[0]
    page, colours = series.keyframe, tifffile.PHOTOMETRIC(series.keyframe.photometric).name
    if colours == "YCBCR" and page.compression in (6, 7):  # JPEG, whose decoder gives RGB
        colours = "RGB"
    if colours not in PLAIN_COLOURS:
        raise ValueError(f"its colours are stored as {colours}; save it as RGB")
    if colours == "PALETTE" and n_channels == 1:
        return [0, 1, 2]
    if {"Z", "T"} & set(series.axes):
        raise ValueError(f"it has axes {series.axes}, not colour channels; 3-D stacks are not supported")
    channels = _ome_pixels(tiff).findall("{*}Channel")
    names = [channel.get("Name", "") for channel in channels] or (tiff.imagej_metadata or {}).get("Labels", [])
    if n_channels not in ((3, 4) if colours == "RGB" else (3,)):
        raise ValueError(f"it has {n_channels} channel(s), not red, green and blue; {NOT_BRIGHTFIELD}")
    is_marked = any(MARKER.search(name) for name in names) or any(map(_is_fluorescent, channels))
    if colours != "RGB" and (is_marked or "qpi" in tiff.flags):
        raise ValueError(f"its channels are fluorescence; {NOT_BRIGHTFIELD}")
    named = [{"red": "r", "green": "g", "blue": "b"}.get(name.lower(), name.lower()) for name in names]
    if colours != "RGB" and sorted(named) == ["b", "g", "r"]:
        return [named.index(colour) for colour in "rgb"]
    return [0, 1, 2]


def _is_fluorescent(channel: ElementTree.Element) -> bool:
    method = channel.get("IlluminationType", "") + channel.get("ContrastMethod", "")
    if "Transmitted" in method or "Brightfield" in method:
        return False
    return "fluorescence" in method.lower() or any(channel.get(name) for name in ("Fluor", "ExcitationWavelength"))
