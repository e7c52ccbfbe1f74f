"""One feature vector per nucleus of an H&E image, from scikit-learn transformers.

Names are imported on first use, so that importing the package is instant and torch loads only if needed.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "BTEncoder": ".encoders._barlow_twins",
    "ManualEncoder": ".encoders._manual",
    "MoCoEncoder": ".encoders._moco",
    "NeighborhoodEncoder": ".encoders._neighborhood",
    "PretrainedEncoder": ".encoders._pretrained",
    "SupervisedEncoder": ".encoders._supervised",
    "StepwiseSelector": ".selection._stepwise",
    "paper_encoders": ".selection._paper",
    "EncoderSearch": ".selection._search",
    "ImageKFold": ".selection._folds",
    "evaluate": ".selection._evaluate",
    "classify_slides": ".slides",
    "encode_slides": ".slides",
    "label_nuclei": ".table._label",
    "to_anndata": ".export",
    "write_geojson": ".export",
    "write_table": ".export",
    "extract_nuclei": ".table",
    "read_nuclei": ".table",
    "load": "._saving",
}
_MODULES = ("datasets", "nn", "plot")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
