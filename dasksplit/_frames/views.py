"""Lazy frames that apply a rule to each partition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from dask.tokenize import tokenize

from dasksplit._base.arrays import code_type
from dasksplit._engine.running import Broadcast
from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.internals.expressions import derived_frame
from dasksplit._frames.source import FrameSource
from dasksplit._keys.blocks import PandasBlock
from dasksplit._rules.locators import Inputs
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule, Units
from dasksplit._rules.schemes import TEST, UNUSED


class View(ABC):
    """What a lazy frame shows of each partition."""

    row_wise: ClassVar[bool] = False  # Whether it says something of each row, or selects rows.
    fills_dropped: ClassVar[bool] = False

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame | pd.Series:
        """Return the result for no rows."""
        return frame

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        """Return the source columns that those result columns are made from."""
        return columns

    def broadcasts(self) -> list[Broadcast]:
        """Return large values that `apply` takes after the rule."""
        return []

    @abstractmethod
    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame | pd.Series:
        """Return those columns of the result. `shared` starts with the rule."""


@dataclass(frozen=True)
class Side(View):
    """The train (0) or test (1) rows of a split."""

    split: int
    side: int

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        return frame[columns].take(shared[0].train_test_rows(located, self.split)[self.side])


@dataclass(frozen=True)
class Fold(View):
    """The rows with one fold code."""

    code: int

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        codes = shared[0].fold_codes(located.units)
        return frame[columns].take(located.rows(np.flatnonzero(codes == self.code)))


@dataclass(frozen=True)
class Marked(View):
    """All rows, with a column that gives their fold, or their side in one split."""

    row_wise = True

    column: Hashable
    split: int | None

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame:
        return self._marked(frame, {each.unit: each.sample(1)[:0] for each in rule.locators}, rule)

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        return [name for name in columns if name != self.column]

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        frame = frame[self.made_from(columns)]
        if located.kept is not None:
            frame = frame.take(located.kept)
        return self._marked(frame, located.units, shared[0]) if self.column in columns else frame

    def _marked(self, frame: pd.DataFrame, units: Units, rule: Rule) -> pd.DataFrame:
        folds = rule.scheme.folds or ()
        marked = frame.copy(deep=False)
        if self.split is not None:
            roles = rule.roles(units, self.split)
            codes = np.where(roles == UNUSED, -1, roles == TEST)
            marked[self.column] = pd.Categorical.from_codes(codes, TRAIN_TEST)
        elif isinstance(folds[0], str):
            codes = rule.fold_codes(units)
            marked[self.column] = pd.Categorical.from_codes(np.maximum(codes, -1), folds)
        else:
            marked[self.column] = rule.fold_codes(units).astype(code_type(len(folds)))
        return marked


class _Recipe:
    """Applies a view to a source. The optimizer tells it which columns and partitions count."""

    def __init__(self, source: FrameSource, rule: Broadcast, view: View, unseen: str) -> None:
        self._source, self._rule, self._view, self._unseen = source, rule, view, unseen
        self.pinned = source.pinned
        self.row_wise = view.row_wise
        self.may_drop = (unseen == "drop" or rule.value.drops_nulls) and not view.fills_dropped
        self.meta = view.meta(source.meta, rule.value)
        # A rule by position lets no rows through but the planned ones.
        self.steady = source.info.steady or bool(rule.value.locator(PositionLocator))

    def __dask_tokenize__(self) -> object:
        shown = list(self._source.meta.columns)
        return self.pinned.token, shown, self._rule.token, repr(self._view), self._unseen

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        shown = self._view.made_from(columns)
        inputs = self._source.inputs(self._rule.value, shown, self._unseen)
        # To stay in step with an unsteady frame, share its tasks instead of narrowing them.
        whole = self.row_wise and not self.pinned.steady
        graph, keys = self.pinned.graph(None if whole else [*shown, *inputs.columns])
        shared = [broadcast.add_to(graph) for broadcast in (self._rule, *self._view.broadcasts())]
        token = tokenize(self, columns, partitions, [argument.key for argument in shared])
        name = f"{type(self._view).__name__.lower()}-{token}"
        job = _ApplyView(self._view, columns, inputs, self._source.joined_meta)
        for at, partition in enumerate(partitions):
            graph[name, at] = Task((name, at), job, TaskRef(keys[partition]), partition, *shared)
        return name, graph


@dataclass(frozen=True, eq=False)
class _ApplyView:
    view: View
    columns: list[Hashable]
    inputs: Inputs
    meta: pd.DataFrame

    def __call__(self, frame: pd.DataFrame, partition: int, *shared: Any) -> Any:
        blocks = [PandasBlock(frame, self.meta)]
        (located,) = shared[0].walk(blocks, partition, self.inputs)
        return self.view.apply(frame, located, self.columns, *shared)


def lazy_view(source: FrameSource, rule: Broadcast, view: View, unseen: str) -> Any:
    """Return the lazy result of a view."""
    return derived_frame(_Recipe(source, rule, view, unseen))
