"""A frame's features and label, read once per pass for all splits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._core.arrays import Array
from dasksplit._core.blocks import Block, PandasBlock
from dasksplit._core.census import number_classes
from dasksplit._core.errors import ContinuousLabelError, SplitError
from dasksplit._core.keys import key_values
from dasksplit._core.labels import Labels
from dasksplit._core.locators import Reading
from dasksplit._core.rule import Rule, rows_of_sides
from dasksplit._core.schemes import Scheme
from dasksplit._core.summaries import RowCounter
from dasksplit._engine.config import setting
from dasksplit._engine.dask_internals import Graph
from dasksplit._engine.frames import FrameSource
from dasksplit._engine.running import Parcel
from dasksplit._engine.survey import count_sides


@dataclass
class Batch:
    """The rows of one partition that the plan keeps."""

    features: pd.DataFrame
    y: Array
    units: Array

    def side(self, scheme: Scheme, split: int, side: int) -> tuple[pd.DataFrame, Array]:
        """Return the features and labels that train (0) or test (1)."""
        rows = rows_of_sides(scheme, self.units, split)[side]
        if _is_matrix(self.features):
            values = self.features.to_numpy().take(rows, axis=0)
            return pd.DataFrame(values, columns=self.features.columns, copy=False), self.y[rows]
        return self.features.take(rows).reset_index(drop=True), self.y[rows]


def _is_matrix(features: pd.DataFrame) -> bool:
    return features.dtypes.nunique() == 1 and features.dtypes.iloc[0] in (np.float32, np.float64)


@dataclass
class Batches:
    """What cross-validation reads, and how it is split."""

    source: FrameSource
    rule: Parcel
    features: list[Hashable]
    label: Hashable

    @property
    def n_splits(self) -> int:
        """The number of splits."""
        return int(self.rule.value.scheme.n_splits)

    def tasks(self) -> tuple[Graph, list[Any]]:
        """Return a graph that makes a `Batch` of each partition, and its keys."""
        wanted = [*self.features, self.label]
        reading = self.source.reading(self.rule.value, wanted, "error")
        step = partial(_load, self.features, self.label, reading)
        return self.source.tasks("batch", step, [*wanted, *reading.columns], self.rule)

    def find_classes(self) -> Array:
        """Return the sorted classes of the whole frame."""
        counter = RowCounter(Labels([self.label]), [], False, False, setting("max-classes"))
        try:
            parts = self.source.reduce(counter.count, counter.merge, [self.label])
        except ContinuousLabelError:
            raise SplitError(f"The label {self.label!r} is continuous. Use a regressor.") from None
        if not any(part.classes for part in parts):
            raise SplitError(f"The label {self.label!r} has no values.")
        values = key_values(number_classes(parts)[0].keys)
        return np.array(values, object if isinstance(values[0], str) else None)

    def train_lengths(self) -> Array:
        """Return the train rows of each partition in each split."""
        reading = self.source.reading(self.rule.value, [], "error")
        step: Callable[..., Array] = partial(_train_lengths, reading)
        return self.source.reduce(step, np.vstack, reading.columns, self.rule)


def _load(
    features: list[Hashable],
    label: Hashable,
    reading: Reading,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> Batch:
    (placement,) = rule.locator.walk(blocks, partition, reading)
    assert isinstance(placement.block, PandasBlock)
    X, y = placement.block.frame[features], placement.block.keys([label])[0]
    if placement.kept is not None:
        X, y = X.take(placement.kept), y.take(placement.kept)
    if y.null_count:
        raise SplitError(f"The label {label!r} has nulls. Drop those rows first, with dropna.")
    if _is_matrix(X):
        # Row by row in memory, as estimators want it: transposed once here, not once per split.
        X = pd.DataFrame(np.ascontiguousarray(X), columns=X.columns, copy=False)
    return Batch(X, y.to_numpy(zero_copy_only=False), placement.units)


def _train_lengths(reading: Reading, blocks: Iterable[Block], partition: int, rule: Rule) -> Array:
    return count_sides(reading, blocks, partition, rule)[None, :, 0]
