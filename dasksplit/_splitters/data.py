"""Describe the data that a splitter is given, and count its groups, rows and classes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.errors import SplitError, check_missing
from dasksplit._columns.blocks import PandasBlock
from dasksplit._columns.key import Key
from dasksplit._columns.key_kinds import warn_of_twins
from dasksplit._columns.labels import Labels
from dasksplit._columns.multilabel import Multilabel
from dasksplit._columns.table import KeyTable
from dasksplit._counting.groups import CountGroups, GroupSummary
from dasksplit._counting.histogram import CountValues
from dasksplit._counting.rows import CountRows, RowSummary, wider_watch
from dasksplit._engine.source import Source
from dasksplit._rules.locators import GroupLocator


@dataclass(frozen=True)
class DataToSplit:
    """A source, the columns of its label and its groups, and what to do with their nulls."""

    source: Source
    y: list[Hashable]
    groups: list[Hashable]
    missing: str
    # True if `y` is a model's target, as in cross-validation, rather than a request to stratify. A
    # splitter for which `y` is optional then does not fail if it cannot stratify by it.
    y_is_target: bool = False
    # True if the data was passed to `split` in memory, as in scikit-learn. No plan is kept then.
    is_arrays: bool = False

    def __post_init__(self) -> None:
        check_missing(self.missing)
        self.source.require([*self.y, *self.groups])

    def columns(self, names: list[Hashable]) -> list[Hashable]:
        """Resolve the column names in a splitter's parameters to the source's own names."""
        return list(map(self.source.resolve, names))

    def category_names(self, labels: Labels) -> dict[str, str]:
        """Map the classes of a categorical label to display names, in the categories' order."""
        if (every := self._categories()) is None:
            return {}
        frame = pd.DataFrame({"y": pd.Categorical(every, every)})
        names = labels.names(PandasBlock(frame, frame).keys(["y"])[0].to_pylist())
        # Periods are counted as ordinal numbers, so show their text instead.
        shown = every.astype(str) if isinstance(every, pd.PeriodIndex) else names
        return dict(zip(names, shown, strict=True))

    def interval_classes(self) -> list[str] | None:
        """Return the class names in ascending order, if the label is intervals from `pd.cut`."""
        every = self._categories()
        return list(map(str, every.sort_values())) if isinstance(every, pd.IntervalIndex) else None

    def _categories(self) -> pd.Index | None:
        return self.source.categories(self.y[0]) if len(self.y) == 1 else None


def read_labels(data: DataToSplit, bins: int | None) -> Labels:
    """Return the `Labels` that read each row's class. With `bins`, finding edges takes a pass."""
    if any(isinstance(name, Multilabel) for name in data.y) and (bins or len(data.y) > 1):
        raise SplitError("multilabel (--multilabel) must be all of y, and takes no bins (--bins).")
    if bins is None:
        return Labels(data.y)
    if len(data.y) != 1:
        raise SplitError(
            f"bins (--bins) needs y (--y) to be one numeric column, not {len(data.y)}."
        )
    return Labels(data.y, data.source.count(CountValues(data.y[0])).quantile_edges(bins))


def refuse_multi_output(data: DataToSplit) -> None:
    """Refuse a two-dimensional `y` in memory, as scikit-learn's k-fold splitters do."""
    if data.is_arrays and len(data.y) > 1:
        raise SplitError(
            f"y has {len(data.y)} columns, but the supported target types are binary and "
            "multiclass. Combine the columns into one, or name them in y=multilabel(...)."
        )


def count_groups(data: DataToSplit, labels: Labels | None = None) -> GroupSummary:
    """Count the rows of each group, and of each class in it if there are labels."""
    key = data.groups[0] if len(data.groups) == 1 and labels is None else None
    if isinstance(key, Key) and (rows := key.counted_rows) is not None:
        table = KeyTable([pa.array(np.arange(len(rows)))])
        locator = GroupLocator(data.groups, table, data.missing)
        return GroupSummary(locator, rows, np.zeros((len(rows), 0), np.int64), [], None, 0)
    size = key.counted_size if isinstance(key, Key) else None
    summary = data.source.count(CountGroups(data.groups, data.missing, labels, key_size=size))
    for name, keys in zip(data.groups, summary.locator.table.keys, strict=True):
        if data.source.is_text:
            warn_of_twins(keys if len(data.groups) == 1 else keys.unique(), name)
        if isinstance(name, Key) and len(data.groups) == 1:
            name.check_groups(keys, summary.rows, data.source)
    return summary


def count_rows(
    data: DataToSplit, labels: Labels | None = None, *, allow_fractions: bool = False
) -> RowSummary:
    """Count the rows of each partition, and of each class in it if there are labels."""
    source = data.source
    watched = [] if data.is_arrays else source.watched(labels.columns if labels else [])
    counter = CountRows(source.info, watched, data.missing, labels, allow_fractions)
    summary = source.count(counter)
    # Sorted or constant columns look the same in reordered rows, so count again with others.
    wider = watched if summary.tells_order else wider_watch(watched, source.stored_columns)
    return summary if wider == watched else source.count(replace(counter, watched=wider))
