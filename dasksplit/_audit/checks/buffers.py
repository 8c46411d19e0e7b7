"""The check that no train row is within the buffer of a held-out row."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._audit.checks.base import Check, Finding, Scanned
from dasksplit._audit.report import AuditReport
from dasksplit._base.arrays import Array
from dasksplit._base.parts import role_of
from dasksplit._columns.blocks import Block
from dasksplit._columns.hashing import hash_rows
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.groups import CountGroups, GroupCounts
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.pooled import PooledAggregation, TallyRows
from dasksplit._engine.source import Source
from dasksplit._keys.cells.grid import EARTH_KM, Points
from dasksplit._keys.cells.key import Cells, NearCells, cells_key

_POINTS_AT_ONCE = 10**6


class Buffers(Check):
    """Finds train rows that are nearer to a held-out row than the `buffer_km` of a `cells` key.

    Only rows near a held-out cell can be. A plan leaves none of those, and for other splits their
    distances are measured.
    """

    @cached_property
    def _key(self) -> Cells | None:
        return cells_key(self.request["groups"])

    @property
    def is_wanted(self) -> bool:
        return bool(self._key and self._key.buffer_km)

    def _pairs(self) -> list[tuple[str, str]]:
        """Pair train with each other side or, if no side is called train, all sides."""
        trains = [name for name in self.sides if role_of(name) == "train"]
        if len(trains) != 1:
            return list(combinations(self.sides, 2))
        return [(trains[0], name) for name in self.sides if name != trains[0]]

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        return {"cells": CountGroups([self._key], "drop")}

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        assert self._key is not None
        found, lines = [], []
        for train, held in self._pairs():
            cells = scanned.totals["cells"][held]
            if close := _close_rows(self._key, self.sides[train], self.sides[held], cells):
                found.append({"sides": [train, held], **close})
                lines.append(
                    f"  {close['rows']:,} in {train} near {held}, such as the one at "
                    f"{close['example'][0]:.6g}, {close['example'][1]:.6g}"
                )
        rows = sum(each["rows"] for each in found)
        title = f"Rows within {self._key.buffer_km:g} km of a held-out row: {rows:,}"
        return Finding(bool(found), [title, *lines], details={"within_buffer": found})


def _close_rows(key: Cells, train: Source, held: Source, cells: GroupCounts) -> dict[str, Any]:
    """Return the number of train rows near a held-out row, and one of them. Empty if none are."""
    if not cells.by_class:
        return {}
    is_near = NearCells(key, cells.by_class[None].in_order().keys[0])
    suspects = train.count(TallyRows([key], partial(_count_near, is_near)))
    n_slices = math.ceil(suspects / _POINTS_AT_ONCE)
    close: dict[str, Any] = {}
    for number in range(n_slices):
        counts = train.count(_CollectPoints(is_near, number, n_slices))
        for counted in counts:
            points = Points(*map(np.asarray, counted.keys))
            if (is_close := held.count(_FindClose(key, points))).any():
                rows = close.get("rows", 0) + int(counted.counts[is_close].sum())
                close = {"rows": rows, "example": [float(c[is_close][0]) for c in points]}
    return close


def _count_near(is_near: NearCells, block: Block) -> int:
    return int(is_near(block).sum())


@dataclass(frozen=True, eq=False)
class _CollectPoints(PooledAggregation[list[KeyCounts], list[KeyCounts]]):
    """Counts the rows at each point near some cells, for one slice of the points' hashes."""

    is_near: NearCells
    number: int
    n_slices: int

    def reads(self) -> list[Hashable]:
        return [self.is_near.key]

    def start(self) -> list[KeyCounts]:
        return []

    def step(self, part: list[KeyCounts], block: Block) -> list[KeyCounts]:
        points = self.is_near.key.points(block)[0].take(self.is_near(block))
        slices = hash_rows(list(map(pa.array, points))) % np.uint64(self.n_slices)
        chosen = list(map(pa.array, points.take(slices == self.number)))
        return self.merge([part, [KeyCounts.of(chosen)]]) if len(chosen[0]) else part

    def merge(self, parts: Sequence[list[KeyCounts]]) -> list[KeyCounts]:
        counts = [each for part in parts for each in part]
        return [KeyCounts.merge(counts)] if counts else []

    def finish(self, total: list[KeyCounts]) -> list[KeyCounts]:
        return total


@dataclass(frozen=True, eq=False)
class _FindClose(PooledAggregation[Array, Array]):
    """Tells for each of some points whether any row is within the buffer of it."""

    key: Cells
    points: Points

    def reads(self) -> list[Hashable]:
        return [self.key]

    def start(self) -> Array:
        return np.zeros(len(self.points.latitudes), bool)

    def step(self, part: Array, block: Block) -> Array:
        from scipy.spatial import KDTree

        rows, is_null = self.key.points(block)
        rows = rows if is_null is None else rows.take(~is_null)
        chord = 2 * math.sin(self.key.buffer_km / EARTH_KM / 2)
        # A tree cannot divide equal points, and would search them one by one.
        tree = KDTree(np.unique(rows.in_space(), axis=0))
        distances, _ = tree.query(self.points.take(~part).in_space(), distance_upper_bound=chord)
        part[~part] = np.isfinite(distances)
        return part

    def merge(self, parts: Sequence[Array]) -> Array:
        return np.asarray(np.any(parts, axis=0))

    def finish(self, total: Array) -> Array:
        return total
