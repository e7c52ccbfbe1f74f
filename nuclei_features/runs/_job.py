"""What a command does for each slide."""

import uuid
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from .._identity import identity
from ._slides import Slide

UNKNOWN = "unknown-"

Counts = dict[str, float]


class Model(NamedTuple):
    """What made a result, apart from the slide. `mpp` is a pixel size that the folder's first run settled."""

    name: str
    key: str
    mpp: float | None = None

    @classmethod
    def of(cls, name: str, content: Any, mpp: float | None = None) -> Self:
        """Content without an identity gets a key that nothing will match again."""
        return cls(name, identity(content) or UNKNOWN + uuid.uuid4().hex, mpp)

    @property
    def is_known(self) -> bool:
        return not self.key.startswith(UNKNOWN)


class Job(ABC):
    """It travels to Dask's workers, so it must pickle."""

    command: str  # each command has its own records in a folder
    maker: ClassVar[str]  # what its model is called in a message
    counts: ClassVar[tuple[str, ...]] = ("nuclei",)
    summary: ClassVar[str | None] = None  # the name of a table with each slide's `counts`
    # Whether a new model replaces the results of an old one unasked, when it does all their slides again.
    replaces: ClassVar[bool] = True

    def __init__(self, model: Model, suffixes: list[str]) -> None:
        self.model, self.suffixes = model, suffixes
        self.content_key = model.key  # of the model whatever the format, to which the folder's companions are tied

    def outputs(self, name: str) -> list[str]:
        return [name + suffix for suffix in self.suffixes]

    def joining(self, earlier: Model | None) -> "Job":
        """The job as it runs in a folder that this model has begun, or in a new one."""
        return self

    def settings(self, slide: Slide) -> dict[str, Any]:
        """With the model and the slide's files, all that its outputs depend on."""
        return slide.settings

    def read(self, slide: Slide) -> tuple[pd.DataFrame, list[str]]:
        """The rows to write, and notes for the user."""
        return slide.read()

    def count(self, table: pd.DataFrame) -> Counts:
        return {"nuclei": len(table)}

    @abstractmethod
    def write(self, slide: Slide, table: pd.DataFrame, *paths: Path) -> Counts | None:
        """Write a file for each of `suffixes`. Return any further counts that the work gave, for the record."""
