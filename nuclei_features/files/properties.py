"""An object's class, id and kind, read in one way from every format that has named fields."""

import json
import math
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

CLASS_FIELDS = ("classification", "type", "class", "class_name", "cell_type")
ID_FIELDS = ("id", "object_id", "cell_id", "nucleus_id", "uid", "uuid")
KIND_FIELDS = ("objecttype", "object_type")
# The measurements that `classify` gives a detection.
IS_LABELLED, PROBABILITY = "labelled", "probability_"


class Role(IntEnum):
    """What a file says that an object is."""

    NUCLEUS = 0  # a detection
    UNSTATED = 1
    DRAWN = 2  # an annotation, which is a nucleus only in a file that has neither of the above
    REGION = 3
    CELL = 4  # the outline of a whole cell
    SPOT = 5  # something within a cell


# QuPath's kinds of object, by their old and new names. HoVer-NeXt writes its nuclei as tiles.
ROLES = {
    **dict.fromkeys(("detection", "pathdetectionobject"), Role.NUCLEUS),
    **dict.fromkeys(("cell", "pathcellobject"), Role.CELL),
    **dict.fromkeys(("annotation", "pathannotationobject", "tile", "pathtileobject"), Role.DRAWN),
    **dict.fromkeys(("root", "pathrootobject", "tmacore", "tma_core", "tma core", "tmacoreobject"), Role.REGION),
}
# What some tools keep under "type", where others keep the class.
NOT_CLASSES = {"Feature", "Polygon", "MultiPolygon", "Point", "MultiPoint", "annotation", "detection"}


def field_name(name: Any) -> str:
    """`Object ID` and `object_id` are one field."""
    return "_".join(str(name).lower().split())


def find_field(names: Iterable[Any], wanted: Iterable[str]) -> Any:
    """The first of the wanted fields that is among these, as it is spelled there; or None."""
    spelled = {field_name(name): name for name in names}
    return next((spelled[name] for name in wanted if name in spelled), None)


def stated_class(value: Any) -> Any:
    """A class's full name or its number, such as "Tumor: Positive", however it is nested; None if there is none."""
    if isinstance(value, str):
        if value.startswith(('{"', '{ "')):  # GeoPandas keeps a nested property as text
            return stated_class(json.loads(value))
        return None if value in NOT_CLASSES else unicodedata.normalize("NFC", value.strip()) or None
    if isinstance(value, dict):
        own = stated_class(value.get("name") or value.get("names"))
        parent = stated_class(value["parentClass"]) if "parentClass" in value else None
        return f"{parent}: {own}" if parent and own and not str(own).startswith(f"{parent}: ") else own
    if isinstance(value, list):
        return ": ".join(map(str, value)) or None
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return None if math.isnan(value) else int(value)
    return value


def is_ignored(name: Any) -> bool:
    """In QuPath a name that ends in an asterisk, such as `Region*`, marks no class of cell."""
    return isinstance(name, str) and (name.endswith("*") or "*:" in name)


def class_and_role(value: Any, role: Role) -> tuple[Any, Role]:
    """The class that the author meant, and the role that the object has in view of it."""
    name = stated_class(value)
    if is_ignored(name):
        return None, Role.REGION if role in (Role.DRAWN, Role.UNSTATED) else role
    if isinstance(name, str) and name.startswith(("Subcellular spot", "Subcellular cluster")):
        return None, Role.SPOT
    return name, role


def role_of(kind: Any) -> Role:
    return ROLES.get(kind.lower(), Role.UNSTATED) if isinstance(kind, str) else Role.UNSTATED


def is_our_prediction(label: Any, measurements: Any) -> bool:
    """Whether an object still has the class that `classify` predicted for it, which is its likeliest."""
    if not isinstance(measurements, dict) or measurements.get(IS_LABELLED) != 0:
        return False
    shares = {name: share for name, share in measurements.items() if name.startswith(PROBABILITY)}
    return shares.get(f"{PROBABILITY}{label}", -1) == max(shares.values(), default=0)
