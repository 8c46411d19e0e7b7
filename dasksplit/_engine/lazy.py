"""Lazy frames that apply a rule to each partition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from dask.tokenize import tokenize

from dasksplit._core.arrays import code_type
from dasksplit._core.blocks import PandasBlock
from dasksplit._core.locators import Placement, Reading
from dasksplit._core.positions import PositionLocator
from dasksplit._core.rule import SIDES, Rule
from dasksplit._core.schemes import TEST, UNUSED
from dasksplit._engine.dask_internals import Graph, Task, TaskRef, derived_frame
from dasksplit._engine.frames import FrameSource
from dasksplit._engine.running import Parcel


class View(ABC):
    """What a lazy frame shows of each partition."""

    row_wise: ClassVar[bool] = False  # Whether it says something of each row, or selects rows.
    fills_dropped: ClassVar[bool] = False

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame | pd.Series:
        """Return the result for no rows."""
        return frame

    def inputs(self, columns: list[Hashable]) -> list[Hashable]:
        """Return the source columns that those result columns are made from."""
        return columns

    def parcels(self) -> list[Parcel]:
        """Return large values that `apply` takes after the rule."""
        return []

    @abstractmethod
    def apply(
        self, frame: pd.DataFrame, placement: Placement, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame | pd.Series:
        """Return those columns of the result. `shared` starts with the rule."""


@dataclass(frozen=True)
class Side(View):
    """The train (0) or test (1) rows of a split."""

    split: int
    side: int

    def apply(
        self, frame: pd.DataFrame, placement: Placement, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        return frame[columns].take(shared[0].sides(placement, self.split)[self.side])


@dataclass(frozen=True)
class Fold(View):
    """The rows with one fold code."""

    code: int

    def apply(
        self, frame: pd.DataFrame, placement: Placement, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        codes = shared[0].scheme.fold_codes(placement.units)
        return frame[columns].take(placement.rows(np.flatnonzero(codes == self.code)))


@dataclass(frozen=True)
class Marked(View):
    """All rows, with a column that gives their fold, or their side in one split."""

    row_wise = True

    column: Hashable
    split: int | None

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame:
        return self._marked(frame, rule.locator.sample(1)[:0], rule)

    def inputs(self, columns: list[Hashable]) -> list[Hashable]:
        return [name for name in columns if name != self.column]

    def apply(
        self, frame: pd.DataFrame, placement: Placement, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        frame = frame[self.inputs(columns)]
        if placement.kept is not None:
            frame = frame.take(placement.kept)
        return self._marked(frame, placement.units, shared[0]) if self.column in columns else frame

    def _marked(self, frame: pd.DataFrame, units: Any, rule: Rule) -> pd.DataFrame:
        folds = rule.scheme.folds or ()
        marked = frame.copy(deep=False)
        if self.split is not None:
            roles = rule.scheme.roles(units, self.split)
            codes = np.where(roles == UNUSED, -1, roles == TEST)
            marked[self.column] = pd.Categorical.from_codes(codes, SIDES)
        elif isinstance(folds[0], str):
            marked[self.column] = pd.Categorical.from_codes(rule.scheme.fold_codes(units), folds)
        else:
            marked[self.column] = rule.scheme.fold_codes(units).astype(code_type(len(folds)))
        return marked


class _Recipe:
    """Applies a view to a source. The optimizer tells it which columns and partitions count."""

    def __init__(self, source: FrameSource, rule: Parcel, view: View, unseen: str) -> None:
        self._source, self._rule, self._view, self._unseen = source, rule, view, unseen
        self.pinned = source.pinned
        self.row_wise = view.row_wise
        self.may_drop = "drop" in (unseen, rule.value.locator.missing) and not view.fills_dropped
        self.meta = view.meta(source.meta, rule.value)
        # A rule by position lets no rows through but the planned ones.
        self.steady = source.target.steady or isinstance(rule.value.locator, PositionLocator)

    def __dask_tokenize__(self) -> object:
        shown = list(self._source.meta.columns)
        return self.pinned.token, shown, self._rule.token, repr(self._view), self._unseen

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        inputs = self._view.inputs(columns)
        reading = self._source.reading(self._rule.value, inputs, self._unseen)
        # To stay in step with an unsteady frame, share its tasks instead of narrowing them.
        whole = self.row_wise and not self.pinned.steady
        graph, keys = self.pinned.graph(None if whole else [*inputs, *reading.columns])
        shared = [parcel.add_to(graph) for parcel in (self._rule, *self._view.parcels())]
        token = tokenize(self, columns, partitions, [argument.key for argument in shared])
        name = f"{type(self._view).__name__.lower()}-{token}"
        job = _Job(self._view, columns, reading, self._source.joined_meta)
        for at, partition in enumerate(partitions):
            graph[name, at] = Task((name, at), job, TaskRef(keys[partition]), partition, *shared)
        return name, graph


@dataclass(frozen=True, eq=False)
class _Job:
    view: View
    columns: list[Hashable]
    reading: Reading
    meta: pd.DataFrame

    def __call__(self, frame: pd.DataFrame, partition: int, *shared: Any) -> Any:
        blocks = [PandasBlock(frame, self.meta)]
        (placement,) = shared[0].locator.walk(blocks, partition, self.reading)
        return self.view.apply(frame, placement, self.columns, *shared)


def lazy_view(source: FrameSource, rule: Parcel, view: View, unseen: str) -> Any:
    """Return the lazy result of a view."""
    return derived_frame(_Recipe(source, rule, view, unseen))
