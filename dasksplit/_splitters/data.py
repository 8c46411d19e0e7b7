"""The data that a splitter is asked to split, and the counts that most splitters want of it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from dasksplit._base.errors import SplitError
from dasksplit._counting.groups import CountGroups, GroupSummary
from dasksplit._counting.histogram import CountValues
from dasksplit._counting.rows import CountRows, RowSummary
from dasksplit._engine.source import MemorySource, Source
from dasksplit._keys.labels import Labels


@dataclass(frozen=True)
class DataToSplit:
    """A source, the columns of its label and its groups, and what to do with their nulls."""

    source: Source
    y: list[Hashable]
    groups: list[Hashable]
    missing: str
    # Cross-validation passes what the model predicts, whether or not it can stratify.
    y_is_target: bool = False

    def __post_init__(self) -> None:
        if self.missing not in ("error", "drop", "group"):
            raise SplitError(f'missing must be "error", "drop" or "group", not {self.missing!r}.')
        self.source.require([*self.y, *self.groups])


def read_labels(data: DataToSplit, bins: int | None) -> Labels:
    """Return how to read the classes; finding the edges of `bins` takes a pass."""
    if bins is None:
        return Labels(data.y)
    if len(data.y) != 1:
        raise SplitError(f"bins={bins} needs y to be one numeric column, not {len(data.y)}.")
    return Labels(data.y, data.source.count(CountValues(data.y[0])).quantile_edges(bins))


def refuse_multi_output(data: DataToSplit) -> None:
    """Refuse a two-dimensional `y` in memory, as scikit-learn's k-fold splitters do."""
    if isinstance(data.source, MemorySource) and len(data.y) > 1:
        raise SplitError(
            f"y has {len(data.y)} columns, but the supported target types are binary and "
            "multiclass. Combine the columns into one."
        )


def count_groups(data: DataToSplit, labels: Labels | None = None) -> GroupSummary:
    """Count the rows of each group, and of each class in it if there are labels."""
    return data.source.count(CountGroups(data.groups, data.missing, labels))


def count_rows(
    data: DataToSplit, labels: Labels | None = None, *, allow_fractions: bool = False
) -> RowSummary:
    """Count the rows of each partition, and of each class in it if there are labels."""
    source = data.source
    watched = source.watched(labels.columns if labels else [])
    return source.count(CountRows(source.info, watched, data.missing, labels, allow_fractions))
