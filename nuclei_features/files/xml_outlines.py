"""Reading the XML of Aperio ImageScope, HALO and ASAP."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

import numpy as np

from .outlines import Outline, Outlines, batched, ellipse, rectangle
from .properties import Role, class_and_role

# ImageScope numbers the kinds of region; HALO and ASAP name them.
ELLIPSES, RECTANGLES = ("2", "Ellipse"), ("1", "Rectangle")
NO_AREA = ("3", "4", "5", "Ruler", "Pin", "Dot", "PointSet", "Measurement")
AUTOMATIC_NAME = re.compile(r"Layer \d+|Description|Annotation Group \d+|None|\s*")


def read_outlines(path: Path) -> Outlines:
    return Outlines(batched(_outlines(path)))


def _outlines(path: Path) -> Iterator[Outline]:
    parents: list[Element] = []
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            if event == "start":
                if not parents and element.tag not in ("Annotations", "ASAP_Annotations"):
                    raise ValueError(
                        f"its root is <{element.tag}>, a kind of XML that is not supported; "
                        "those of ImageScope, HALO and ASAP are"
                    )
                parents.append(element)
                continue
            parents.pop()
            if element.tag == "Region":
                yield _region(element, parents[1])
                parents[-1].remove(element)
            elif element.tag == "Annotation" and parents[0].tag == "ASAP_Annotations":
                yield _asap_annotation(element)
                parents[-1].remove(element)


def _region(region: Element, layer: Element) -> Outline:
    ring, kind = _ring(region.findall(".//Vertex") or region.findall(".//V")), region.get("Type")
    if len(ring) == 2 and kind in ELLIPSES + RECTANGLES:
        ring = ellipse(*ring) if kind in ELLIPSES else rectangle(*ring)
    # A layer's attribute is a class under its own name, or a note under the default name.
    attribute = layer.find("Attributes/Attribute")
    named = {} if attribute is None else attribute.attrib
    label, role = _class(layer.get("Name"), named.get("Value"), named.get("Name"), _text(region))
    is_area = kind not in NO_AREA and region.get("NegativeROA") != "1"
    return Outline([ring] if is_area else [], region.get("Id"), label, role)


def _text(region: Element) -> str | None:
    """A region's own note, unless it is only a number."""
    text = region.get("Text", "")
    return None if text.strip().isdigit() else text


def _asap_annotation(annotation: Element) -> Outline:
    vertices = sorted(annotation.iter("Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
    rings = [] if annotation.get("Type") in NO_AREA else [_ring(vertices)]
    return Outline(rings, annotation.get("Name") or None, *_class(annotation.get("PartOfGroup")))


def _class(*names: str | None) -> tuple[str | None, Role]:
    """The first name that a person gave."""
    return class_and_role(
        next((name for name in names if name and not AUTOMATIC_NAME.fullmatch(name)), None), Role.DRAWN
    )


def _ring(vertices: list[Element]) -> np.ndarray:
    try:
        return np.array([(float(vertex.attrib["X"]), float(vertex.attrib["Y"])) for vertex in vertices])
    except ValueError:  # ASAP writes numbers as the computer's locale does
        return np.array([[float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"] for vertex in vertices])
