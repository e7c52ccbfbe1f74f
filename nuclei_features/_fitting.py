"""What the `fit` methods of the encoders and the detector share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_scalar


@contextmanager
def undone_on_failure(estimator: Any) -> Iterator[None]:
    """A failed fit must not leave half of one behind."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def check_training_parameters(estimator: Any, recipes: Collection[str]) -> None:
    if estimator.recipe not in recipes:
        raise ValueError(f"recipe is {estimator.recipe!r}, but must be one of {tuple(recipes)}")
    check_scalar(estimator.batch_size, "batch_size", Integral, min_val=2)
    check_scalar(estimator.lr, "lr", Real, min_val=0, include_boundaries="neither")
    for name in ("weight_decay", "domain_weight"):
        check_scalar(getattr(estimator, name), name, Real, min_val=0)
    for name, kind in (("max_epochs", Integral), ("max_time", Real)):
        if getattr(estimator, name) is not None:
            check_scalar(getattr(estimator, name), name, kind, min_val=0, include_boundaries="neither")
