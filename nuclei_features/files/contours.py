"""Reading the JSON of HoVer-Net and of CellViT. A contour lists its nucleus's outermost pixels."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .geojson_outlines import flatten
from .json_stream import JsonStream, json_head, json_streams
from .outlines import Outline, Outlines, batched
from .properties import Role, stated_class

# HoVer-Net's early releases start with a nucleus's id.
FIRST_KEY = re.compile(r'\{\s*"(mag|nuc|\d+|wsi_metadata|processed_patches|type_map|cells)"')


def holds_contours(path: Path) -> bool:
    return FIRST_KEY.match(json_head(path)) is not None


def read_outlines(path: Path) -> Outlines:
    entries = _entries(path)
    header: dict[str, Any] = {}
    nuclei: list[Outline] = []
    # Both tools write what we need first, so that the rest can be streamed. If they did not, all is held until then.
    for entry in entries:
        if isinstance(entry, Outline):
            nuclei.append(entry)
        else:
            header = entry
            break

    def everything() -> Iterator[Outline]:
        yield from nuclei
        yield from (entry for entry in entries if isinstance(entry, Outline))

    named = _named(everything(), header.get("type_map") or {})
    return Outlines(batched(named), with_edge=True, magnification=float(header.get("mag") or 0) or None)


def _entries(path: Path) -> Iterator[Outline | dict[str, Any]]:
    for stream in json_streams(path):
        yield from _members(stream)


def _members(stream: JsonStream) -> Iterator[Outline | dict[str, Any]]:
    for key in stream.members():
        if key == "nuc":
            yield from _members(stream)
        elif key == "cells":
            yield from (_outline(stream.value(), None) for _ in stream.items())
        elif key in ("mag", "type_map"):
            yield {key: stream.value()}
        elif (value := stream.value()) and (key.isdigit() or (isinstance(value, dict) and "contour" in value)):
            yield _outline(value, key)


def _outline(nucleus: Any, own_id: str | None) -> Outline:
    if not isinstance(nucleus, dict) or "contour" not in nucleus:
        raise ValueError(
            "it lists centres without contours, as CellViT's cell_detection.json and HoVer-NeXt's class_inst.json do; "
            "pass their cells.json or poly.geojson"
        )
    ring = np.add(flatten(nucleus["contour"]), 0.5)
    return Outline([ring], nucleus.get("id", own_id), stated_class(nucleus.get("type")), Role.NUCLEUS)


def _named(outlines: Iterable[Outline], type_map: dict[str, Any]) -> Iterable[Outline]:
    """CellViT maps names to numbers, and its successor numbers to names."""
    names = dict((int(key), value) if key.isdigit() else (int(value), key) for key, value in type_map.items())
    return (outline._replace(type=names.get(outline.type, outline.type)) for outline in outlines) if names else outlines
