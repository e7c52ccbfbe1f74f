"""Reading Aperio ImageScope's XML."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from .outlines import Outline, ellipse

ELLIPSE, ARROW, RULER = "2", "3", "4"


def read_outlines(path: Path) -> Iterator[Outline]:
    """A region's type is its layer's name, or else the name of the layer's attribute."""
    parents: list[ElementTree.Element] = []
    with path.open("rb") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start":
                if not parents and element.tag != "Annotations":
                    raise ValueError(f"it is not ImageScope's XML: its root is <{element.tag}>, not <Annotations>")
                parents.append(element)
                continue
            parents.pop()
            if element.tag == "Region":
                yield _outline(element, parents[1])
                parents[-1].remove(element)


def _outline(region: ElementTree.Element, layer: ElementTree.Element) -> Outline:
    ring = np.array([(float(v.attrib["X"]), float(v.attrib["Y"])) for v in region.iter("Vertex")])
    if region.get("Type") == ELLIPSE and len(ring) == 2:
        ring = ellipse(*ring)
    attribute = layer.find("Attributes/Attribute")
    name = layer.get("Name") or (None if attribute is None else attribute.get("Name"))
    is_area = region.get("Type") not in (ARROW, RULER) and region.get("NegativeROA") != "1"
    return Outline([ring] if is_area else [], region.get("Id"), name or None)
