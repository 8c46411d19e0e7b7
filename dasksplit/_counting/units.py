"""Aggregations that apply a rule's locators to the rows, and summarise the resulting units.

They count the rows of folds and splits, and find each group's first period and each span's end.
"""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dasksplit._base.arrays import Array, code_type
from dasksplit._columns.blocks import Block
from dasksplit._columns.instants import EARLIEST
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._rules.dealers import cuts_reached
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD, TEST


@dataclass(frozen=True, eq=False)
class _OverUnits(PooledAggregation[Array, Array]):
    """The base of aggregations over located rows.

    A part is an array of fixed shape, and parts are merged element by element with `combine`.
    """

    rule: Rule
    combine: ClassVar[np.ufunc] = np.add

    @abstractmethod
    def add(self, part: Array, located: LocatedRows) -> None:
        """Add located rows to a part, in place."""

    def reads(self) -> list[Hashable]:
        return [name for locator in self.rule.locators for name in locator.required]

    def step(self, part: Array, block: Block) -> Array:
        inputs = Inputs(self.reads(), {locator.unit: [] for locator in self.rule.locators})
        (located,) = self.rule.walk([block], 0, inputs)
        self.add(part, located)
        return part

    def merge(self, parts: Sequence[Array]) -> Array:
        return functools.reduce(self.combine, parts)

    def finish(self, total: Array) -> Array:
        return total


class CountParts(_OverUnits):
    """Counts the rows of each fold. Two more entries count rows in no fold, and dropped rows."""

    def start(self) -> Array:
        return np.zeros(len(self.rule.scheme.folds or ()) + 2, np.int64)

    def add(self, part: Array, located: LocatedRows) -> None:
        codes = self.rule.fold_codes(located.units)
        part += np.bincount(np.where(codes == NO_FOLD, len(part) - 2, codes), minlength=len(part))
        part[-1] += len(located.block) - len(located)


class CountSplits(_OverUnits):
    """Counts the train, the test and the dropped rows of each split."""

    def start(self) -> Array:
        return np.zeros((self.rule.scheme.n_splits, 3), np.int64)

    def add(self, part: Array, located: LocatedRows) -> None:
        part[:, 2] += len(located.block) - len(located)
        for split, row in enumerate(part):
            roles = self.rule.roles(located.units, split)
            row[:2] += np.maximum(roles, 0).sum(), np.count_nonzero(roles == TEST)


@dataclass(frozen=True, eq=False)
class FindFirstPeriods(_OverUnits):
    """Finds each group's first period: the number of `starts` at or before its first row."""

    starts: Array
    n_groups: int
    combine = np.minimum

    def start(self) -> Array:
        return np.full(self.n_groups, len(self.starts), code_type(len(self.starts)))

    def add(self, part: Array, located: LocatedRows) -> None:
        periods = cuts_reached(self.starts, located.units["time"][:, 0]).astype(part.dtype)
        np.minimum.at(part, located.units["group"], periods)


@dataclass(frozen=True, eq=False)
class FindSpanEnds(_OverUnits):
    """Finds the latest time and the latest label end of each span, in the shape (2, spans)."""

    starts: Array
    combine = np.maximum

    def start(self) -> Array:
        return np.full((2, len(self.starts)), EARLIEST, np.int64)

    def add(self, part: Array, located: LocatedRows) -> None:
        units = located.units["time"]
        spans = cuts_reached(self.starts[1:], units[:, 0]).astype(np.intp)
        np.maximum.at(part[0], spans, units[:, 0])
        np.maximum.at(part[1], spans, np.maximum(units[:, 0], units[:, -1]))
