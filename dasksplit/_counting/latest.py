"""Aggregations that find each group's latest rows, for `LeaveLastOut`.

Their memory grows with the number of groups, and not with the number of rows.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, take_keys
from dasksplit._columns.instants import EARLIEST, LATEST
from dasksplit._columns.order import Order, coarse_ranks
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._rules.locators import GroupLocator, Inputs
from dasksplit._rules.over_time import OrderedGroups
from dasksplit._solvers.latest import Latest

Part = TypeVar("Part")
_TEXT_KINDS = ("time", "number")


@dataclass(frozen=True)
class FindOrderKinds(PooledAggregation[list[set[str]], Order]):
    """Finds whether each order column of a text file can be read as times or as numbers.

    Compared as text, "10" would come before "9".
    """

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> list[set[str]]:
        return [set(_TEXT_KINDS) for _ in self.columns]

    def step(self, part: list[set[str]], block: Block) -> list[set[str]]:
        for name, kinds in zip(self.columns, part, strict=True):
            for kind in list(kinds):
                try:
                    Order([name], [kind]).read(block)
                except SplitError:
                    kinds.remove(kind)
        return part

    def merge(self, parts: Sequence[list[set[str]]]) -> list[set[str]]:
        return [set.intersection(*column) for column in zip(*parts, strict=True)]

    def finish(self, total: list[set[str]]) -> Order:
        kinds = [next((kind for kind in _TEXT_KINDS if kind in fit), "auto") for fit in total]
        return Order(self.columns, kinds)


@dataclass(frozen=True, eq=False)
class _OverOrderedGroups(PooledAggregation[Part | None, Part | None]):
    """The base of aggregations over each row's group and time. A part is None until it has rows."""

    rows: OrderedGroups

    @abstractmethod
    def of(self, groups: Array, order: Keys) -> Part:
        """Return the part for the rows of one block."""

    @abstractmethod
    def join(self, parts: list[Part]) -> Part:
        """Merge parts, none of which is None."""

    def reads(self) -> list[Hashable]:
        return self.rows.columns

    def start(self) -> Part | None:
        return None

    def step(self, part: Part | None, block: Block) -> Part | None:
        groups, order, _ = self.rows.read(Inputs([], {GroupLocator.unit: []}), block)
        return self.merge([part, self.of(groups, order)]) if len(groups) else part

    def merge(self, parts: Sequence[Part | None]) -> Part | None:
        counted = [part for part in parts if part is not None]
        return self.join(counted) if counted else None

    def finish(self, total: Part | None) -> Part | None:
        return total


class FindExtents(_OverOrderedGroups[Array]):
    """Finds each group's row count, lowest coarse rank and highest coarse rank.

    The result has the shape (3, groups). See `coarse_ranks` for the ranks.
    """

    def of(self, groups: Array, order: Keys) -> Array:
        ranks, count = coarse_ranks(order[0]), len(self.rows.groups.table)
        extents = np.array([[0], [LATEST], [EARLIEST]]).repeat(count, axis=1)
        extents[0] = np.bincount(groups, minlength=count)
        np.minimum.at(extents[1], groups, ranks)
        np.maximum.at(extents[2], groups, ranks)
        return extents

    def join(self, parts: list[Array]) -> Array:
        total = parts[0].copy()
        for part in parts[1:]:
            for row, combine in enumerate((np.add, np.minimum, np.maximum)):
                combine(total[row], part[row], out=total[row])
        return total


@dataclass(frozen=True, eq=False)
class CountSlices(_OverOrderedGroups[Array]):
    """Cuts some groups' ranges of coarse ranks into equal slices, and counts the rows in each.

    The counts have the shape (those groups, slices).
    """

    slots: Array  # For every group, its place among those that are counted, or -1.
    lows: Array
    highs: Array
    widths: Array  # Unsigned, as a range may be wider than 2**63.
    n_slices: int
    count_type: np.dtype[Any]

    def of(self, groups: Array, order: Keys) -> Array:
        counts = np.zeros((len(self.lows), self.n_slices), self.count_type)
        slots, ranks = self.slots.take(groups), coarse_ranks(order[0])
        lows = self.lows.take(slots)
        offsets = ranks - lows
        inside = (slots >= 0) & (ranks >= lows) & (ranks <= self.highs.take(slots))
        slots = slots[inside].astype(np.intp)
        slices = offsets[inside].view(np.uint64) // self.widths.take(slots)
        np.add.at(
            counts.ravel(), slots * self.n_slices + slices.view(np.int64), counts.dtype.type(1)
        )
        return counts

    def join(self, parts: list[Array]) -> Array:
        total = parts[0].copy()
        for part in parts[1:]:
            total += part
        return total


@dataclass(frozen=True, eq=False)
class KeepLatest(_OverOrderedGroups[Latest]):
    """Keeps the latest rows of each group, as many as its entry in `depths`.

    If there are `ceilings`, rows whose coarse rank is above their group's ceiling are ignored.
    """

    depths: Array
    ceilings: Array | None

    def of(self, groups: Array, order: Keys) -> Latest:
        groups = groups.astype(np.int32 if len(self.depths) < 2**31 else np.int64)
        if self.ceilings is not None:
            below = np.flatnonzero(coarse_ranks(order[0]) <= self.ceilings[groups])
            groups, order = groups[below], take_keys(order, below)
        return Latest(groups, order, None)

    def join(self, parts: list[Latest]) -> Latest:
        return Latest.merge(parts, self.depths)
