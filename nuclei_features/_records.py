"""Records: the parts of a fitted model, with the names that they have in a saved file."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T", bound=type)

KINDS: dict[str, Any] = {}
NAMES: dict[type, str] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(name: str) -> Callable[[T], T]:
    """Make a frozen dataclass that is saved as `name`. Each field is ``Annotated[its type, its saved name]``.

    Files depend on those names alone, so the class and its fields may be renamed or moved.
    """

    def register(kind: T) -> T:
        KINDS[name], NAMES[kind] = dataclass(frozen=True, eq=False)(kind), name
        return kind

    return register


def saved_names(kind: Any) -> dict[str, str]:
    """Each field of a record, under its saved name."""
    annotations: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    return {annotation.__metadata__[0]: field for field, annotation in annotations.items()}
