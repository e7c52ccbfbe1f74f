"""What the `fit` methods of the encoders and the detector share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def undone_on_failure(estimator: Any) -> Iterator[None]:
    """A failed fit must not leave half of one behind."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def chosen(name: str, value: Any, choices: Mapping[Any, T]) -> T:
    """What the parameter `name` picks with this value."""
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}, but must be one of {tuple(choices)}")
    return choices[value]
