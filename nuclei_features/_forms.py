"""Forms: a model as plain lists, dicts and arrays, under names that do not depend on our code.

A dict with one of these keys stands for an object:

``{"@estimator": its public name, "parameters": ..., "fitted": ..., "output": ...}``
``{"@network": its name in nn, "specification": ..., "weights": ...}``
``{"@record": its saved name, each field that is not None: ...}``
``{"@frozen": an estimator}``
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from sklearn.frozen import FrozenEstimator

from ._records import KINDS, NAMES, saved_names

PACKAGE = __name__.partition(".")[0]
NETWORKS = f"{PACKAGE}.nn"
SET_OUTPUT = "_sklearn_output_config"


def public_class(module: str, name: str) -> Any:
    """The class that this module of ours offers under this name, if any. A form can name no others."""
    package = importlib.import_module(module)
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) else None


def to_form(value: Any) -> Any:
    """With each record and each of our networks as its form. Estimators and foreign objects stay as they are."""
    kind = type(value)
    if kind in NAMES:
        entries = {name: getattr(value, field) for name, field in sorted(saved_names(kind).items())}
        return {"@record": NAMES[kind], **{name: to_form(item) for name, item in entries.items() if item is not None}}
    if NETWORKS in sys.modules and hasattr(value, "config") and public_class(NETWORKS, kind.__name__) is kind:
        weights = {name: tensor.cpu().contiguous().numpy() for name, tensor in value.state_dict().items()}
        return {"@network": kind.__name__, "specification": value.config, "weights": weights}
    return map_items(to_form, value)


def from_form(form: Any) -> Any:
    """Build all that a form stands for."""
    if type(form) is not dict:
        return map_items(from_form, form)
    match form:
        case {"@estimator": name}:
            kind = _known(public_class(PACKAGE, name), name)
            estimator = kind(**from_form(form["parameters"]))
            estimator._restore(form["fitted"])
            estimator._check_loaded()
            if form["output"]:
                setattr(estimator, SET_OUTPUT, form["output"])
            return estimator
        case {"@network": name}:
            from .nn import restore

            return restore(_known(public_class(NETWORKS, name), name), form["specification"], form["weights"])
        case {"@record": name}:
            kind = _known(KINDS.get(name), name)
            return kind(**{field: from_form(form.get(saved)) for saved, field in saved_names(kind).items()})
        case {"@frozen": estimator}:
            return FrozenEstimator(from_form(estimator))
    return map_items(from_form, form)


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """A plain list, tuple or dict with `function` applied to its items; anything else as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(function, value))
    return {key: function(item) for key, item in value.items()} if type(value) is dict else value


def _known(kind: Any, name: str) -> Any:
    if kind is None:
        raise ValueError(f"it holds {name!r}, which is not a part of this release of {PACKAGE}")
    return kind
