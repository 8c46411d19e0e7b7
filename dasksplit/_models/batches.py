"""A frame's features and label, read once per pass for all splits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import ContinuousLabelError, SplitError
from dasksplit._counting.rows import CountRows, number_classes
from dasksplit._counting.sizes import count_train_test
from dasksplit._engine.running import Broadcast
from dasksplit._engine.tasks import Graph
from dasksplit._frames.source import FrameSource
from dasksplit._keys.blocks import Block, PandasBlock
from dasksplit._keys.canonical import key_values
from dasksplit._keys.labels import Labels
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule, Units, train_test_positions


@dataclass
class Batch:
    """The rows of one partition that the plan keeps."""

    features: pd.DataFrame
    y: Array
    units: Units

    def side(self, rule: Rule, split: int, side: int) -> tuple[pd.DataFrame, Array]:
        """Return the features and labels that train (0) or test (1)."""
        rows = train_test_positions(rule.roles(self.units, split))[side]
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
    rule: Broadcast
    features: list[Hashable]
    label: Hashable

    @property
    def n_splits(self) -> int:
        """The number of splits."""
        return int(self.rule.value.scheme.n_splits)

    def tasks(self) -> tuple[Graph, list[Any]]:
        """Return a graph that makes a `Batch` of each partition, and its keys."""
        wanted = [*self.features, self.label]
        inputs = self.source.inputs(self.rule.value, wanted, "error")
        step = partial(_load, self.features, self.label, inputs)
        return self.source.tasks("batch", step, [*wanted, *inputs.columns], self.rule)

    def find_classes(self) -> Array:
        """Return the sorted classes of the whole frame."""
        counter = CountRows(self.source.info, [], "drop", Labels([self.label]))
        try:
            (parts,) = self.source.totals(counter)
        except ContinuousLabelError:
            raise SplitError(f"The label {self.label!r} is continuous. Use a regressor.") from None
        if not any(part.classes for part in parts):
            raise SplitError(f"The label {self.label!r} has no values.")
        values = key_values(number_classes(parts)[0].keys)
        return np.array(values, object if isinstance(values[0], str) else None)

    def train_lengths(self) -> Array:
        """Return the train rows of each partition in each split."""
        inputs = self.source.inputs(self.rule.value, [], "error")
        step: Callable[..., Array] = partial(_train_lengths, inputs)
        return self.source.reduce(step, np.vstack, inputs.columns, self.rule)


def _load(
    features: list[Hashable],
    label: Hashable,
    inputs: Inputs,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> Batch:
    (located,) = rule.walk(blocks, partition, inputs)
    assert isinstance(located.block, PandasBlock)
    X, y = located.block.frame[features], located.block.keys([label])[0]
    if located.kept is not None:
        X, y = X.take(located.kept), y.take(located.kept)
    if y.null_count:
        raise SplitError(f"The label {label!r} has nulls. Drop those rows first, with dropna.")
    if _is_matrix(X):
        # Row by row in memory, as estimators want it: transposed once here, not once per split.
        X = pd.DataFrame(np.ascontiguousarray(X), columns=X.columns, copy=False)
    return Batch(X, y.to_numpy(zero_copy_only=False), located.units)


def _train_lengths(inputs: Inputs, blocks: Iterable[Block], partition: int, rule: Rule) -> Array:
    return count_train_test(inputs, blocks, partition, rule)[None, :, 0]
