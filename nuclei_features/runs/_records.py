"""A folder's record of each finished slide: one JSON file, which lists the files that are ours."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..files.atomic import atomic_write
from ._job import UNKNOWN, Model

VERSION = 2


@dataclass(frozen=True)
class Record:
    """All that made a slide's outputs, and their fingerprints by name.

    An `unchecked` record was taken over from an older version, and stands only once its values have been compared.
    """

    model: Model
    outputs: dict[str, str]
    files: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    run: str = ""
    image: str = ""  # where it was, to tell a changed image from another of the same name
    unchecked: bool = False

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as temporary:  # a damaged one only has its slide done again
            temporary.write_text(json.dumps({"version": VERSION} | asdict(self)))


DAMAGED = Model("a damaged record", UNKNOWN + "damaged")


def read_record(path: Path, outputs: list[str]) -> Record | None:
    """None if there is none. A damaged one still shows that the slide's usual `outputs` are ours."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("version")
        if version <= VERSION:
            own = {name: str(mark) for name, mark in content["outputs"].items() if Path(name).name == name}
            return Record(**content | {"model": Model(*content["model"]), "outputs": own})
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError):
        return Record(DAMAGED, dict.fromkeys(outputs, ""))
    raise ValueError(f"{path} has version {version}, after our {VERSION}; upgrade nuclei_features")
