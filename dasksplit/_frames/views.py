"""Build the lazy frames that a plan returns, by applying its rule to each partition."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from dask.tokenize import tokenize

from dasksplit._base.arrays import code_type
from dasksplit._base.errors import warn
from dasksplit._columns.blocks import PandasBlock
from dasksplit._engine.running import Broadcast, warn_from_task
from dasksplit._engine.tasks import Graph, List, Task, TaskRef
from dasksplit._frames.collections import private_api
from dasksplit._frames.recipe import Recipe, select
from dasksplit._frames.source import FrameSource
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule, Units
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED


class View(ABC):
    """Says what a lazy frame makes of each partition: a selection of rows, or a new column."""

    # Whether the view gives a value for each row, rather than selecting rows.
    row_wise: ClassVar[bool] = False
    # Whether the result also has the rows that the rule drops.
    fills_dropped: ClassVar[bool] = False

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame | pd.Series:
        """Return an empty result, which tells Dask its columns and types."""
        return frame

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        """Return the source columns that are needed to make these result columns."""
        return columns

    def broadcasts(self) -> list[Broadcast]:
        """Return large values that `apply` takes after the rule."""
        return []

    @abstractmethod
    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame | pd.Series:
        """Return these columns of the result for one partition.

        `shared` holds the rule, followed by the values of `broadcasts`.
        """


@dataclass(frozen=True)
class Side(View):
    """The train (0) or test (1) rows of a split."""

    split: int
    side: int

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        return select(frame, columns).take(
            shared[0].train_test_rows(located, self.split)[self.side]
        )


@dataclass(frozen=True)
class Fold(View):
    """The rows with one fold code."""

    code: int

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        codes = shared[0].fold_codes(located.units)
        return select(frame, columns).take(located.rows(np.flatnonzero(codes == self.code)))


@dataclass(frozen=True)
class Marked(View):
    """All rows, with a column that gives their fold, or their side in one split."""

    row_wise = True

    column: Hashable
    split: int | None

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame:
        return self._marked(frame, {each.unit: each.sample(1)[:0] for each in rule.locators}, rule)

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        # In MultiIndex columns, pandas pads the new column's label with empty strings.
        padded = [(self.column, *[""] * (len(n) - 1)) for n in columns[-1:] if isinstance(n, tuple)]
        return [name for name in columns if name not in (self.column, *padded)]

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame:
        marks = len(self.made_from(columns)) < len(columns)
        frame = select(frame, self.made_from(columns))
        if located.kept is not None:
            frame = frame.take(located.kept)
        return self._marked(frame, located.units, shared[0]) if marks else frame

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
            codes = rule.fold_codes(units).astype(code_type(len(folds)))
            # A row can lack a numbered fold only if the rule has several conditions, which may
            # disagree.
            has_gaps = len(rule.conditions) > 1
            marked[self.column] = (
                pd.arrays.IntegerArray(codes, codes == NO_FOLD) if has_gaps else codes
            )
        return marked


class _ViewRecipe(Recipe):
    """Applies a view to a source, for the columns and partitions that a query needs."""

    def __init__(self, source: FrameSource, rule: Broadcast, view: View, unseen: str) -> None:
        self._source, self._rule, self.view, self._unseen = source, rule, view, unseen
        self.pinned = source.pinned
        self.row_wise = view.row_wise
        self.selects_by = rule.value if rule.value.is_split and not view.row_wise else None
        self.may_drop = (unseen == "drop" or rule.value.drops_rows) and not view.fills_dropped
        self.meta = view.meta(source.meta, rule.value)
        # A rule by position raises on any rows but the planned ones, so its result is steady and
        # needs no checksums.
        by_position = bool(rule.value.by_position)
        self.steady = source.info.steady or by_position
        self._checksums = None if by_position else self.pinned.memo.checksums
        self._file_versions = source.file_versions
        self._checksums_token = tokenize(repr(self._checksums))

    def __dask_tokenize__(self) -> object:
        shown = list(self._source.meta.columns)
        given = (
            self._rule.token,
            repr(self.view),
            self._unseen,
            self._checksums_token,
            self._file_versions.token,
        )
        return self.pinned.token, shown, given

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        self._file_versions.check()
        rule, shown = self._rule.value, self.view.made_from(columns)
        inputs = self._source.inputs(rule, shown, self._unseen)
        needed = self._source.stored_names([*shown, *inputs.columns])
        graph, keys = self.pinned.graph(needed)
        shared = [broadcast.add_to(graph) for broadcast in (self._rule, *self.view.broadcasts())]
        token = tokenize(self, keys[0], columns, partitions, [argument.key for argument in shared])
        name = f"{type(self.view).__name__.lower()}-{token}"
        meta = self._source.joined_meta
        warns_of_newer = rule.scheme.horizon is not None and bool(rule.by_time)
        labels = select(self.meta, columns).columns if self.meta.ndim == 2 else pd.Index([])
        job = _ApplyView(self.view, columns, inputs, meta, warns_of_newer, labels)
        applied = f"counted-{token}" if warns_of_newer else name
        for at, partition in enumerate(partitions):
            checksums = self._checksums if self.pinned is self._source.pinned else None
            rows = self._source.guarded(
                checksums, partition, TaskRef(keys[partition]), needed, in_order=True
            )
            graph[applied, at] = Task((applied, at), job, rows, partition, *shared)
        if warns_of_newer:
            graph |= _with_newer_warning(name, applied, len(partitions), shared[0])
        return name, graph


@dataclass(frozen=True, eq=False)
class _ApplyView:
    """The task that locates one partition's rows and applies a view to them.

    With `counts_newer`, it also returns the number of rows that are newer than the plan.
    """

    view: View
    columns: list[Hashable]
    inputs: Inputs
    meta: pd.DataFrame
    counts_newer: bool
    labels: pd.Index  # The column labels of the result.

    def __call__(self, frame: pd.DataFrame, partition: int, *shared: Any) -> Any:
        blocks = [PandasBlock(frame, self.meta)]
        (located,) = shared[0].walk(blocks, partition, self.inputs)
        result = self.view.apply(frame, located, self.columns, *shared)
        if result.ndim == 2 and result.columns.dtype != self.labels.dtype:
            # Dask may have converted the column labels to the object type.
            result = result.set_axis(self.labels, axis=1)
        return (result, shared[0].count_newer(located.units)) if self.counts_newer else result


def _with_newer_warning(name: str, applied: str, partitions: int, rule: Any) -> Graph:
    """Return tasks that warn once about rows that are newer than the plan.

    Each `applied` task returns a partition and its count of such rows. The new tasks unpack those
    pairs. The last partition waits for all the counts, and issues the warning.
    """
    newer, last = f"newer-{name}", partitions - 1
    graph: Graph = {}
    for at in range(partitions):
        for item, label in enumerate((name, newer)):
            graph[label, at] = Task((label, at), operator.getitem, TaskRef((applied, at)), item)
    counts = List(*(TaskRef((newer, at)) for at in range(partitions)))
    graph[name, last] = Task((name, last), _warn_of_newer, TaskRef((applied, last)), counts, rule)
    return graph


def _warn_of_newer(last: tuple[Any, int], counts: list[int], rule: Rule) -> Any:
    if sum(counts):
        warn_from_task(rule.describe_newer(sum(counts)))
    return last[0]


def lazy_view(source: FrameSource, rule: Broadcast, view: View, unseen: str) -> Any:
    """Return the lazy result of a view."""
    if view.fills_dropped and source.pinned.dask_order_varies:
        warn(
            "The frame comes from a sort, merge or shuffle on disk, so its own columns may be "
            "computed in another order than this one. Pair them with df.assign(p=predictions)."
        )
    return private_api().derived_frame(_ViewRecipe(source, rule, view, unseen))
