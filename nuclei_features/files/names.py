"""Finding files, and telling by its name which image a file belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path, PureWindowsPath

from .formats import IMAGE_SUFFIXES

TAG = re.compile(
    r"[_.-](cp_masks|masks?|labels?|seg|nuclei|rois|roiset|annotations|detections|points|cells|measurements"
    r"|instanseg_prediction(_overlay)?)$",
    re.I,
)


def existing(path: str | Path) -> Path:
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"{path} does not exist")
    return path


def stem(path: Path) -> str:
    """The name without its suffix, nor the `.gz` or `.zip` after or the `.ome` before it. Other dots stay."""
    name = unicodedata.normalize("NFC", path.name)  # macOS stores accents apart from their letters
    return re.sub(r"\.(geo)?json\.zip$|(\.ome)?\.[^.]+(\.gz)?$", "", name, flags=re.I)


def list_files(folder: Path, suffixes: Container[str]) -> list[Path]:
    """The visible files of a folder that have one of these suffixes, in natural order."""
    files = [p for p in folder.iterdir() if p.name[0] != "." and p.suffix.lower() in suffixes and p.is_file()]
    return sorted(files, key=natural_order)


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))]


def partners(names: Iterable[str], files: list[Path]) -> dict[str, list[Path]]:
    """The files named after each image: `a.json`, `a_masks.png` or `a.svs.json` for image `a`."""
    known, found = set(names), defaultdict(list)
    for path in files:
        if name := image_named(stem(path), known) or image_named(TAG.sub("", stem(path)), known):
            found[name].append(path)
    return found


def image_named(text: str, names: Container[str]) -> str | None:
    """Which image a text names: by its stem, its file, its path, or as QuPath does (`a.scn - Series 1`)."""
    if (text := unicodedata.normalize("NFC", text)) in names:
        return text
    for candidate in (text, text.rpartition(" - ")[0]):
        file = Path(PureWindowsPath(candidate).name)  # which takes either kind of slash
        if file.suffix.lower() in IMAGE_SUFFIXES and stem(file) in names:
            return stem(file)
    return None


def first_few(names: Sequence[str], n: int = 10) -> str:
    return ", ".join([*names[:n], "…"] if len(names) > n else names)
