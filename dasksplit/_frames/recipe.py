"""The `Recipe` interface, which says how to compute a lazy frame that dasksplit returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from dasksplit._engine.tasks import Graph
from dasksplit._rules.rule import Rule


class Recipe(ABC):
    """Derives each partition of a new frame from the same partition of a pinned frame.

    A pinned frame is one whose partitions are fixed; see `internals.pinning`.
    """

    pinned: Any  # The source, as a `Pinned` frame of `internals`.
    meta: pd.DataFrame | pd.Series
    # Whether every compute gives the rows in the same order.
    steady: bool
    is_twin = False  # Whether the result is the pinned frame itself.
    # Whether the partitions are already computed, so that `pinned` cannot be replaced.
    is_computed = False
    # Whether the result has a value for each source row, such as a fold or a prediction. Users are
    # likely to combine such a result with the source.
    row_wise = False
    may_drop = False  # Whether a row-wise result may lack some of the source's rows.
    selects_by: Rule | None = None  # The rule that selects the rows of a side or a part.
    view: Any = None  # The `View` that says which rows the result has.
    # The name of an operation whose result may vary between computes, and which the recipe does not
    # check.
    unknown: str | None = None

    @abstractmethod
    def __dask_tokenize__(self) -> object: ...

    @abstractmethod
    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        """Return a name, and a graph in which ``(name, i)`` is the i-th of those partitions."""


def select(frame: Any, columns: Sequence[Hashable]) -> Any:
    """Select columns by label.

    ``frame[columns]`` would read boolean labels as a mask, and could read a label as one level of a
    MultiIndex.
    """
    if frame.ndim == 1 or list(frame.columns) == list(columns):
        return frame
    return frame.iloc[:, [_position(frame.columns, name) for name in columns]]


def _position(labels: pd.Index, name: Hashable) -> int:
    at = labels.get_loc(name)
    return at if isinstance(at, int) else list(labels).index(name)
