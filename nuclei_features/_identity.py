"""What a model or a function is known by, wherever results are kept for later."""

import copyreg
import dis
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree

from ._digest import digest
from ._forms import PACKAGE, public_class
from ._saving import SaveMixin
from .files.fingerprint import fingerprint

# Attributes of an estimator that say how it runs, or how its fit went, and not what it computes.
HOW_IT_RUNS = {"device", "memory", "n_jobs", "n_threads", "pre_dispatch", "verbose", "_sklearn_output_config"}
HOW_IT_WENT = {"cv_results_", "history_", "refit_time_", "results_", "study_"}
NAMES_WEIGHTS = ("backbone", "model", "weights")  # parameters that may be a path
MODEL_SUFFIXES = (".safetensors", ".bin", ".pth", ".json", ".py")
# Entries of a class that Python or pickle keeps there.
BOOKKEEPING = {
    *("__annotations__", "__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"),
    *("__abstractmethods__", "__dataclass_fields__", "__static_attributes__", "_abc_impl"),
}
# With these, code reaches things that it does not name.
OPAQUE_BUILTINS = {"__import__", "eval", "exec", "globals", "input", "open"}


def identity(value: Any) -> str | None:
    """A digest of all that an estimator, a function or plain data does; None if that cannot be told.

    It is the same in every process, and after saving or pickling. Devices, numbers of threads, verbosity and the
    history of a training are left out. Installed libraries count by name, and all other code by its instructions,
    constants, defaults and closure, and by the globals that it uses.

    A fitted estimator is known by what it predicts. For what a new fit would give, pass its `clone`.
    """
    try:
        return _Reader().digest(value)
    except Exception:  # foreign objects refuse to be taken apart with errors of any kind
        return None


class _Reader:
    """Takes values apart. It remembers those that it is inside of, because some refer back to themselves."""

    def __init__(self) -> None:
        self._depths: dict[int, int] = {}

    def digest(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or value is Ellipsis or type(value) in (bool, int, float, complex, str, bytes):
            return digest(value)
        if id(value) in self._depths:
            return digest("enclosing", len(self._depths) - self._depths[id(value)])
        self._depths[id(value)] = len(self._depths)
        try:
            return digest(*self._parts(value))
        finally:
            del self._depths[id(value)]

    def _each(self, values: Iterable[Any]) -> list[str]:
        return [self.digest(value) for value in values]

    def _named(self, entries: dict[str, Any], without: Iterable[str] = ()) -> list[str]:
        return [digest(name, self.digest(entries[name])) for name in sorted(entries.keys() - without)]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *self._each(value)]
        if kind in (set, frozenset):
            return ["set", *sorted(self._each(value))]
        if kind is dict:
            return ["dict", *self._each(value.items())]
        if isinstance(value, os.PathLike):
            return [os.fspath(value)]
        if isinstance(value, BaseEstimator):
            return self._estimator(value)
        return self._data(value) or self._program(value) or self._object(value)

    def _estimator(self, estimator: BaseEstimator) -> list[Any]:
        attributes = _content(estimator) if isinstance(estimator, SaveMixin) else vars(estimator)
        return [self.digest(type(estimator)), *self._named(attributes, HOW_IT_RUNS | HOW_IT_WENT)]

    def _data(self, value: Any) -> list[Any] | None:
        """Containers of numbers, without the padding, counters and caches that their pickles hold."""
        if type(value) in (np.ndarray, np.memmap):
            if value.dtype.names:
                return ["records", *self._named({name: value[name] for name in value.dtype.names})]
            if value.dtype.kind in "biufc":
                return [value]
            return ["array", value.shape, *self._each(value.ravel().tolist())]
        if isinstance(value, pd.DataFrame):
            return ["frame", *self._each(column for _, column in value.items())]
        if isinstance(value, pd.Series):
            return ["series", *self._each([value.name, value.index, value.to_numpy()])]
        if isinstance(value, pd.Index):
            return ["index", *self._each([list(value.names), value.to_numpy()])]
        if sparse.issparse(value):
            return ["sparse", value.shape, *value.tocoo().coords, value.tocoo().data]
        if isinstance(value, KDTree | BallTree):
            return ["tree", np.asarray(value.data)]
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().flatten().contiguous()
            return [value.dtype, value.shape, flat.view(torch.uint8).numpy()]
        return None

    def _program(self, value: Any) -> list[Any] | None:
        if isinstance(value, ModuleType):
            if not _is_installed(value.__name__):
                raise ValueError(f"any part of {value.__name__} may be used")
            return ["module", value.__name__]
        if isinstance(value, type | FunctionType) and (name := _library_name(value)):
            return ["library", name]
        if isinstance(value, type):
            return ["class", *self._each(value.__bases__), *self._named(_class_body(value))]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_names, arguments, *self._each(value.co_consts)]
        if isinstance(value, MethodType):
            return ["method", *self._each([value.__func__, value.__self__])]
        if isinstance(value, property):
            return ["property", *self._each([value.fget, value.fset])]
        if isinstance(value, cached_property):
            return ["property", self.digest(value.func)]
        if type(value).__module__.partition(".")[0] in ("builtins", "functools", "numba") and (
            wrapped := getattr(value, "__wrapped__", None)
        ):
            return [type(value).__name__, self.digest(wrapped)]  # a static, class, cached or compiled function
        return None

    def _function(self, function: FunctionType) -> list[Any]:
        instructions = list(_instructions(function.__code__))
        names = {step.argval for step in instructions if step.opcode in dis.hasname}
        loaded = {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        imported = {step.argval for step in instructions if step.opname == "IMPORT_NAME"}
        is_users = not _is_installed(function.__module__)
        if is_users and (loaded & OPAQUE_BUILTINS or not all(map(_is_installed, imported))):
            raise ValueError(f"{function.__qualname__} uses what it does not name")
        used = {name: function.__globals__[name] for name in loaded & function.__globals__.keys() if is_users}
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        used |= zip(function.__code__.co_freevars, cells, strict=True)
        return [
            *self._each([function.__code__, function.__defaults__, function.__kwdefaults__]),
            *self._named(vars(function)),
            *self._named({name: _narrowed(value, names) for name, value in used.items()}),
        ]

    def _object(self, value: Any) -> list[Any]:
        """Anything else is what pickle would rebuild it from."""
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return ["global", getattr(value, "__module__", None), recipe]
        build, arguments, state, items, entries = (*recipe, None, None, None)[:5]
        attributes = self._named(state) if type(state) is dict else [self.digest(state)]
        return [*self._each([build, arguments, list(items or ()), list(entries or ())]), *attributes]


def _content(estimator: SaveMixin) -> dict[str, Any]:
    """Of one of our estimators: what a file holds for its prediction, or what it needs to be fitted."""
    state, fitted = estimator.__getstate__()["attributes"], estimator._forms(estimator._saved)
    if not fitted:
        return state | {"weights files": [_file_digest(state[name]) for name in NAMES_WEIGHTS if name in state]}
    if public_class(PACKAGE, type(estimator).__name__) is type(estimator):  # a subclass may read any attribute
        state = {name: state[name] for name in estimator._live}
    return state | {"fitted": fitted}


def _file_digest(name: Any) -> str | None:
    """Of the model in a local file or folder, which may be replaced while the name stays."""
    if not isinstance(name, str | os.PathLike):
        return None
    path = Path(name).expanduser()
    files = sorted(file for file in path.iterdir() if file.suffix in MODEL_SUFFIXES) if path.is_dir() else [path]
    return digest(*(fingerprint(file) for file in files if file.is_file()))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _narrowed(value: Any, names: set[str]) -> Any:
    """Of a module of the user's, the members that code with these names can reach."""
    if not isinstance(value, ModuleType) or _is_installed(value.__name__):
        return value
    if not (reached := sorted(names & vars(value).keys())) or "getattr" in names:
        return value
    return {name: _narrowed(vars(value)[name], names - {name}) for name in reached}


def _class_body(kind: type) -> dict[str, Any]:
    """Without the slots' descriptors, and the `set_*_request` methods that scikit-learn derives from the rest."""
    derived = ("member_descriptor", "RequestMethod")
    return {
        name: entry
        for name, entry in vars(kind).items()
        if name not in BOOKKEEPING and type(entry).__name__ not in derived
    }


def _library_name(value: type | FunctionType) -> str | None:
    """The name under which an installed library has this. Its modules are left out of a class's, as they may move."""
    if not _is_installed(value.__module__):
        return None
    if isinstance(value, type):
        return f"{value.__module__.partition('.')[0]}.{value.__qualname__}"
    found: Any = sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return f"{value.__module__}.{value.__qualname__}" if found is value else None


@cache
def _is_installed(module: str | None) -> bool:
    """Whether a module is ours, Python's or an installed library's, and so not one that the user edits."""
    top = (module or "__main__").partition(".")[0]
    if top == PACKAGE or top in sys.stdlib_module_names:
        return True
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    if top == "__main__" or spec is None:
        return False
    location = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return any(map(location.is_relative_to, folders))
