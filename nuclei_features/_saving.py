"""The saved format: one safetensors file, whose metadata holds JSON. Nothing in it is unpickled or run.

The JSON is a tree of ``{"<kind>": ...}`` nodes. Only classes of this package can be named in it.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import save as to_bytes
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .files.atomic import atomic_write
from .files.errors import reading

FORMAT = "nuclei_features"
VERSION = 1
SET_OUTPUT = "_sklearn_output_config"


class SaveMixin:
    """Gives an estimator its `save` method."""

    def save(self, path: str | Path) -> None:
        """Write the fitted estimator to one file, which `nuclei_features.load` opens."""
        content = dumps(self)
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)


def dumps(estimator: Any) -> bytes:
    check_is_fitted(estimator)
    tensors: dict[str, np.ndarray] = {}
    model = _encode(estimator, type(estimator).__name__, tensors)
    return to_bytes(tensors, {FORMAT: json.dumps({"version": VERSION, "model": model})})


def load(path: str | Path) -> Any:
    """Open a file that an estimator's `save` wrote."""
    path = Path(path)
    with reading(path), safe_open(path, "numpy") as file:
        if FORMAT not in (file.metadata() or {}):
            raise ValueError("it was not written by the save method of nuclei_features")
        header = json.loads(file.metadata()[FORMAT])
        if header["version"] > VERSION:
            raise ValueError(f"it has format version {header['version']}, after our {VERSION}; upgrade nuclei_features")
        return _decode(header["model"], file)


def _own_class(module: str, name: str) -> Any:
    package = importlib.import_module(module)
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) else None


def _encode(value: Any, where: str, tensors: dict[str, np.ndarray]) -> Any:
    def each(items: Any) -> dict[str, Any]:
        return {name: _encode(item, f"{where}.{name}", tensors) for name, item in items}

    kind = type(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the fit has used it up, so it could not repeat that fit anyway
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": list(each(enumerate(value)).values())}
    if isinstance(value, dict):
        return {"dict": each(value.items())}
    if isinstance(value, pd.DataFrame):
        return {"frame": each((name, column.to_numpy()) for name, column in value.items())}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return {"objects": _encode(value.tolist(), where, tensors)}
        tensors[where] = np.array(value, order="C")
        return {"array": where}
    if isinstance(value, FrozenEstimator):
        return {"frozen": _encode(value.estimator, where, tensors)}
    if isinstance(value, BaseEstimator) and _own_class("nuclei_features", kind.__name__) is kind:
        fitted = [(name, item) for name, item in vars(value).items() if name.endswith("_") or name == SET_OUTPUT]
        return {"estimator": kind.__name__, "params": each(value.get_params(deep=False).items()), "state": each(fitted)}
    if "torch" in sys.modules and hasattr(value, "config") and _own_class("nuclei_features.nn", kind.__name__) is kind:
        state = ((name, tensor.cpu().numpy()) for name, tensor in value.state_dict().items())
        return {"network": kind.__name__, "params": each(value.config.items()), "state": each(state)}
    raise TypeError(
        f"cannot save {where}: {kind.__module__}.{kind.__name__} is not a part that nuclei_features stores; "
        "store the whole model as any scikit-learn model, with joblib.dump"
    )


def _decode(node: Any, file: Any) -> Any:
    def each(nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, file) for name, item in nodes.items()}

    match node:
        case {"list": items}:
            return [_decode(item, file) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, file) for item in items)
        case {"dict": items}:
            return each(items)
        case {"frame": columns}:
            return pd.DataFrame(each(columns))
        case {"objects": items}:
            return np.array(_decode(items, file), object)
        case {"frozen": estimator}:
            return FrozenEstimator(_decode(estimator, file))
        case {"array": name}:
            return file.get_tensor(name)
        case {"estimator": name} if kind := _own_class("nuclei_features", name):
            estimator = kind(**each(node["params"]))
            vars(estimator).update(each(node["state"]))
            return estimator
        case {"network": name} if kind := _own_class("nuclei_features.nn", name):
            from .nn import restore

            return restore(kind, each(node["params"]), each(node["state"]))
        case dict():
            raise ValueError(f"it holds {next(iter(node.values()), None)!r}, which is not a part of nuclei_features")
    return node
