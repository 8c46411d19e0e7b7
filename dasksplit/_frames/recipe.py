"""What a lazy frame of ours is made from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from dasksplit._engine.tasks import Graph
from dasksplit._rules.rule import Rule


class Recipe(ABC):
    """How to derive each partition of a new frame from the same partition of a pinned one."""

    pinned: Any  # The source, as a `Pinned` frame of `internals`.
    meta: pd.DataFrame | pd.Series
    steady: bool
    is_twin = False  # Whether the result is the pinned frame itself.
    is_computed = False  # Whether its partitions exist, so that `pinned` cannot be exchanged.
    row_wise = False  # Whether it describes the source's rows, so that users will combine the two.
    may_drop = False  # Whether such a result may lack some of those rows.
    selects_by: Rule | None = None  # The rule of a result that is a side or a part.
    view: Any = None  # Which rows it takes.
    unknown: str | None = None  # An operation that may vary, and which the recipe does not check.

    @abstractmethod
    def __dask_tokenize__(self) -> object: ...

    @abstractmethod
    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        """Return a name, and a graph in which ``(name, i)`` is the i-th of those partitions."""


def select(frame: Any, columns: Sequence[Hashable]) -> Any:
    """Return columns by their labels, which `frame[columns]` may take for a mask or a level."""
    if frame.ndim == 1 or list(frame.columns) == list(columns):
        return frame
    return frame.iloc[:, [_position(frame.columns, name) for name in columns]]


def _position(labels: pd.Index, name: Hashable) -> int:
    at = labels.get_loc(name)
    return at if isinstance(at, int) else list(labels).index(name)
