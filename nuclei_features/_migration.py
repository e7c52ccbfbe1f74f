"""From what release 0.1.0 stored to today's forms. Nothing else knows of that release.

It stored an estimator's attributes as they were, and predicted with constants that no file held. Those are written
out here, and must never change. Its pickles name these classes by module, so they must stay importable there: every
estimator, and the modules that `SResNet`, `ResNet` and `PointDetector` are made of.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ._forms import PACKAGE, SET_OUTPUT, from_form, map_items, to_form

Entries = dict[str, Any]

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
RESAMPLING_TOLERANCE = 0.02
GAINED: dict[str, Entries] = {
    "PretrainedEncoder": {
        "standardize": True,
        "model_mpp": 0.5,
        "model_options": None,
        "trust_remote_code": False,
        "precision": "float32",
    },
}


def upgrade_file(model: Any, tensors: dict[str, np.ndarray]) -> Any:
    """The form of a saved estimator, from the tree in its metadata."""

    def each(nodes: Any) -> Any:
        return map_items(lambda node: upgrade_file(node, tensors), nodes)

    match model:
        case {"list": items} | {"dict": items}:
            return each(items)
        case {"tuple": items}:
            return tuple(each(items))
        case {"frame": columns}:
            return pd.DataFrame(each(columns))
        case {"objects": items}:
            return np.array(upgrade_file(items, tensors), object)
        case {"array": name}:
            return tensors[name]
        case {"frozen": estimator}:
            return {"@frozen": upgrade_file(estimator, tensors)}
        case {"network": name}:
            return _networks(
                {"@network": name, "specification": each(model["params"]), "weights": each(model["state"])}
            )
        case {"estimator": name} if name in ESTIMATORS:
            parameters, fitted = _upgrade(name, each(model["params"]) | each(model["state"]))
            output = parameters.pop(SET_OUTPUT, None)
            return {"@estimator": name, "parameters": parameters, "fitted": fitted, "output": output}
        case dict():
            raise ValueError(f"it holds {next(iter(model.values()), None)!r}, which is not a part of {PACKAGE}")
    return model


def upgrade_pickle(kind: type, attributes: Entries) -> Entries:
    """The state of a pickled estimator of this class, or of a user's subclass."""
    name = next(base.__name__ for base in kind.__mro__ if base.__module__.startswith(f"{PACKAGE}."))
    others, fitted = _upgrade(name, _networks(to_form(attributes)))
    return {"attributes": from_form(others), "fitted": fitted}


def gained_parameters(kind: type) -> Entries:
    """Those that a pickle of this class, or of a user's subclass, lacks if it is older than they are."""
    return next((GAINED[base.__name__] for base in kind.__mro__ if base.__name__ in GAINED), {})


def _upgrade(name: str, attributes: Entries) -> tuple[Entries, Entries]:
    """The parameters and what else is not fitted; and the fitted forms, which use up the old attributes."""
    new_parameters, sign_of_fit, convert = ESTIMATORS[name]
    old = new_parameters | attributes
    return old, convert(old) if sign_of_fit in old else {}


def _networks(form: Any) -> Any:
    """Add to each network's specification what was then a constant."""
    if type(form) is not dict or "@network" not in form:
        return map_items(_networks, form)
    own = form["specification"]
    added = {
        "ResNet": IMAGENET,
        "SResNet": {"encoding": 128, "context_width": 16},
        "PointDetector": {"resnet": own.get("resnet") and own["resnet"] | IMAGENET},
    }
    return form | {"specification": own | added.get(form["@network"], {})}


def _renamed(old: Entries, **names: str) -> Entries:
    return {name: old.pop(attribute) for name, attribute in names.items() if attribute in old}


def _encoder(old: Entries) -> Entries:
    sizes = {"mpp_tolerance": RESAMPLING_TOLERANCE, "estimated_mpp": None}
    return _renamed(old, columns="feature_names_out_", mpp="mpp_") | sizes


def _framing(context: int, align: bool) -> Entries:
    return {"@record": "framing", "size": 32, "margin": 5, "context": context, "align": align}


def _manual(old: Entries) -> Entries:
    return _encoder(old) | _renamed(old, mean="mean_", scale="scale_") | {"dilation": 4}


def _neighborhood(old: Entries) -> Entries:
    return _encoder(old) | _renamed(old, encoder="encoder_")


def _trained(old: Entries, is_supervised: bool = False) -> Entries:
    is_fast, network, spread = old.pop("recipe_") == "fast", old.pop("network_"), old.pop("spread_", None)
    close_up = {"@record": "close_up", "network": network, "framing": _framing(old.pop("context_"), is_fast)}
    if is_fast and not is_supervised:
        close_up["descriptors"] = {
            "@record": "descriptors",
            "size": network["specification"]["inject_size"],
            "colour": spread is None,
            "nearness": 10,
        }
    model = {"@record": "trained_model", "close_up": close_up, "precision": "float32", "length_floor": 1}
    model |= _renamed(old, mean="mean_", scale="scale_") | {"descriptor_weight": 0.25, "descriptor_limit": 4}
    model["close_up_weight"] = 1
    return _encoder(old) | _renamed(old, history="history_") | {"model": model, "spread": spread}


def _supervised(old: Entries) -> Entries:
    return _trained(old, is_supervised=True)


def _pretrained(old: Entries) -> Entries:
    network, shrink = old.pop("network_"), old.pop("shrink_")
    if old.pop("by_tile_"):
        reader = {"@record": "tile_reader", "shrink": shrink, "surroundings": 112, "rim": 32, "growth": 0}
    else:
        reader = {"@record": "sample_reader", "framing": _framing(0, False), "enlarged": 224, **IMAGENET}
    reduction = {
        "@record": "reduction",
        "length_floor": 0.1 * math.sqrt(len(old["mean_"])),
        "size_weight": 0.25 / math.sqrt(2) if old["inject_size"] else None,
        **_renamed(old, mean="mean_", scale="scale_", components="components_"),
    }
    return _encoder(old) | {"reader": reader | {"network": network}, "reduction": reduction, "precision": "float32"}


def _selector(old: Entries) -> Entries:
    selection = _renamed(old, support="support_", n_features="n_features_in_", columns="feature_names_in_")
    return selection | _renamed(old, method="method_", supports="supports_", losses="losses_")


def _scanner(network: Entries, resolution: float, patch: float, spacing: float) -> Entries:
    return {
        "@record": "scanner",
        "network": network,
        "mpp": resolution,
        "mpp_tolerance": RESAMPLING_TOLERANCE,
        "tile": 768,
        "halo": 32 * math.ceil(1.25 * 11.3 / resolution / 32),
        "patch": 16 * max(round(patch / resolution / 16), 3),
        "least_vote": 0.02,
        "merge_radius_um": 4.5,
        "spacing_um": spacing,
    }


def _detector(old: Entries) -> Entries:
    patch, spacing = {"fast": (19, 10), "paper": (1280 * 0.226, 0)}[old.pop("recipe_")]
    cascade = {"@record": "cascade", "judge": _scanner(old.pop("network_"), old.pop("resolution_"), patch, spacing)}
    cascade["precision"] = "float32"
    screen, cut = old.pop("screen_"), old.pop("screen_cut_")
    if screen is not None:
        cascade["screen"] = {
            "@record": "screen",
            "scanner": _scanner(screen, 0.6, patch=29, spacing=0),
            "cut": cut,
            "share": 0.25,
            "share_radius_um": 7.5,
            "promising": 0.1,
        }
    report = _renamed(old, history="history_", spread="spread_", held_out="held_out_", validation="validation_")
    return report | _renamed(old, threshold="threshold_") | {"cascade": cascade}


TRAINED = {"weights": "pathology", "mpp": None, "callbacks": None, "domain_weight": 10.0}
# For each class: the parameters that it has gained, an attribute that shows a fit, and what converts that fit.
ESTIMATORS: dict[str, tuple[Entries, str, Callable[[Entries], Entries]]] = {
    "ManualEncoder": ({"mpp": None}, "mpp_", _manual),
    "NeighborhoodEncoder": ({"mpp": None}, "mpp_", _neighborhood),
    "PretrainedEncoder": ({"mpp": None}, "mpp_", _pretrained),
    "BTEncoder": (TRAINED, "mpp_", _trained),
    "MoCoEncoder": (TRAINED, "mpp_", _trained),
    "SupervisedEncoder": (TRAINED, "mpp_", _supervised),
    "StepwiseSelector": ({}, "support_", _selector),
    "MitosisDetector": ({"callbacks": None}, "threshold_", _detector),
}
