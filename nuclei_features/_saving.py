"""Saving, loading and pickling our estimators. Nothing in a saved file is unpickled or run.

The file is safetensors. Its metadata holds JSON: the version, a checksum, and the estimator's form (see `_forms`),
in which an array is ``{"@array": the name of a tensor}``.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import save as to_bytes
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from . import _foreign, _migration
from ._forms import PACKAGE, SET_OUTPUT, from_form, map_items, public_class, to_form
from .files.atomic import atomic_write
from .files.errors import reading

VERSION = 2
TRUST = "trust_remote_code"

Tensors = dict[str, np.ndarray]


class SaveMixin:
    """Gives an estimator its `save` method, and pickles of the same form.

    Attributes
    ----------
    _saved : dict
        The fitted attributes that prediction depends on, each under its name in a file.
    _reported : dict
        Likewise, those that only tell how the fit went. They are no part of the model's identity.
    _live : tuple of str
        The parameters that prediction reads, so that setting them after `fit` changes its result.
    """

    _saved: ClassVar[dict[str, str]]
    _reported: ClassVar[dict[str, str]] = {}
    _live: ClassVar[tuple[str, ...]] = ()

    def save(self, path: str | Path) -> None:
        """Write the fitted estimator to one file, which `nuclei_features.load` opens."""
        check_is_fitted(self)
        tensors: Tensors = {}
        model = _to_json(self, type(self).__name__, tensors)
        header = {"version": VERSION, "checksum": _checksum(model, tensors), "model": model}
        with atomic_write(path) as temporary:
            temporary.write_bytes(to_bytes(tensors, {PACKAGE: json.dumps(header)}))

    def _forms(self, table: dict[str, str]) -> dict[str, Any]:
        return {name: to_form(vars(self)[own]) for name, own in sorted(table.items()) if own in vars(self)}

    def _restore(self, fitted: dict[str, Any]) -> None:
        table = self._saved | self._reported
        vars(self).update({table[name]: from_form(form) for name, form in fitted.items()})

    def _check_loaded(self) -> None:
        """Raise if something that a file only names, and does not hold, is gone or has changed."""

    def __getstate__(self) -> dict[str, Any]:
        table = self._saved | self._reported
        attributes = {name: value for name, value in vars(self).items() if name not in table.values()}
        return {"@version": VERSION, "attributes": attributes, "fitted": self._forms(table)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "@version" not in state:
            state = _migration.upgrade_pickle(type(self), state)
        else:
            _check_version(state["@version"])
        vars(self).update(_migration.gained_parameters(type(self)) | state["attributes"])
        self._restore(state["fitted"])


def load(path: str | Path, *, trust_remote_code: bool = False) -> Any:
    """Open a file that an estimator's `save` wrote, in this release or an earlier one.

    A foundation model that it names is fetched, and must be unchanged. If that model is built by Python code of its
    own, the code runs only with `trust_remote_code=True`, whatever was allowed when the file was saved.
    """
    path = Path(path).expanduser()
    with reading(path), safe_open(path, "numpy") as file:
        if PACKAGE not in (file.metadata() or {}):
            raise ValueError(f"it was not written by the save method of {PACKAGE}")
        header, names = json.loads(file.metadata()[PACKAGE]), file.keys()
        _check_version(header["version"])
        tensors = {name: file.get_tensor(name) for name in names}
        if header["version"] < VERSION:
            form = _migration.upgrade_file(header["model"], tensors)
        elif header["checksum"] == _checksum(header["model"], tensors):
            form = _from_json(header["model"], tensors)
        else:
            raise ValueError("it is damaged, as its checksum does not match; copy or save it again")
        return from_form(form if trust_remote_code else _distrusted(form))


def _distrusted(form: Any) -> Any:
    """No file can grant itself trust: a part that needs it is refused, and a parameter that gives it is turned off."""
    if isinstance(form, dict) and form.get(TRUST):
        if "@record" in form:
            raise ValueError(
                f"its model {form.get('name')} is built by Python code of its own, which could do anything on this "
                "machine; read that code, and then pass trust_remote_code=True (--trust-remote-code)"
            )
        form = form | {TRUST: False}
    return map_items(_distrusted, form)


def _check_version(version: int) -> None:
    if version > VERSION:
        raise ValueError(f"it has format version {version}, after our {VERSION}; upgrade {PACKAGE}")


def _checksum(model: Any, tensors: Tensors) -> str:
    layout = [(name, tensor.dtype.name, tensor.shape) for name, tensor in sorted(tensors.items())]
    hasher = hashlib.sha256(json.dumps([model, layout]).encode())
    for name in sorted(tensors):
        hasher.update(tensors[name].data)
    return hasher.hexdigest()


def _estimator_form(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if "callbacks" in parameters:
        parameters["callbacks"] = None  # they are code, and have done their work
    return {
        "@estimator": type(estimator).__name__,
        "parameters": to_form(parameters),
        "fitted": estimator._forms(estimator._saved | estimator._reported),
        "output": getattr(estimator, SET_OUTPUT, None),
    }


def _to_json(value: Any, where: str, tensors: Tensors) -> Any:
    """JSON for a form. Its arrays go to `tensors`, each named by `where` it lies."""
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
        items = [_to_json(item, f"{where}.{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"@tuple": items}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {name: _to_json(item, f"{where}.{name}", tensors) for name, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return {"@frame": _to_json({name: column.to_numpy() for name, column in value.items()}, where, tensors)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return {"@objects": _to_json(value.tolist(), where, tensors)}
        tensors[where] = np.array(value, order="C")
        return {"@array": where}
    if isinstance(value, FrozenEstimator):
        return {"@frozen": _to_json(value.estimator, where, tensors)}
    if isinstance(value, SaveMixin) and public_class(PACKAGE, kind.__name__) is kind:
        return _to_json(_estimator_form(value), where, tensors)
    if isinstance(value, BaseEstimator) and is_classifier(value) and (packed := _foreign.pack(value)) is not None:
        return {"@skops": _to_json(packed, where, tensors)}
    raise TypeError(
        f"cannot save {where.replace('.parameters.', '.')}: {kind.__module__}.{kind.__name__} is not a part that "
        f"{PACKAGE} stores; store the whole model as any scikit-learn model, with joblib.dump"
    )


def _from_json(node: Any, tensors: Tensors) -> Any:
    match node:
        case {"@array": name}:
            return tensors[name]
        case {"@tuple": items}:
            return tuple(_from_json(items, tensors))
        case {"@frame": columns}:
            return pd.DataFrame(_from_json(columns, tensors))
        case {"@skops": packed}:
            return _foreign.unpack(_from_json(packed, tensors))
        case {"@objects": items}:
            return np.array(_from_json(items, tensors), object)
    return map_items(lambda item: _from_json(item, tensors), node)
