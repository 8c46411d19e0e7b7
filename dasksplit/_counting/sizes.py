"""Count the sizes of a rule that leaves rows out, since they do not follow from its groups."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import factorize, take_keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import Countable, input_columns
from dasksplit._columns.labels import Labels
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._rules.locators import TableInfo
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED
from dasksplit._rules.solution import Solution

_FEW_SPLITS = 12


def recount(solution: Solution, rows: Countable) -> None:
    """Replace a solution's sizes by the rows, and the rows of each class, that its rule gives."""
    classes = [name for name in solution.measures if name.startswith("class_")]
    sizes = rows.count(CountSizes(solution.rule, solution.labels, classes))
    solution.measures, solution.sizes = ["rows", *classes], sizes
    if solution.rule.scheme.parts:
        solution.sizes = sizes[:, :-1]
        solution.about = solution.about | {"unused_rows": int(sizes[0, -1, 0])}


@dataclass(frozen=True, eq=False)
class CountSizes(PooledAggregation[Array, Array]):
    """Counts rows in the shape (splits, sides, measures), for a rule with one locator.

    The sides are train and test, or the named parts, and then the rows that are left out.
    """

    rule: Rule
    labels: Labels | None
    classes: list[str]  # The measures that follow "rows".

    def reads(self) -> list[Hashable]:
        return [*self.rule.locators[0].required, *(self.labels.columns if self.labels else [])]

    def start(self) -> Array:
        scheme = self.rule.scheme
        sides = len(scheme.parts.names) if scheme.parts else 2
        return np.zeros((scheme.n_splits, sides + 1, 1 + len(self.classes)), np.int64)

    def step(self, part: Array, block: Block) -> Array:
        inputs = self.rule.inputs(TableInfo(input_columns(self.reads()), "", True), [], "error")
        (located,) = self.rule.walk([block], 0, inputs)
        if not len(located):
            return part
        (units,) = located.units.values()
        copies: Array = np.ones(len(located))
        codes, n_codes = np.zeros(len(located), np.intp), 1
        if self.labels:
            codes, distinct = factorize(take_keys(self.labels.read(block), located.kept))
            (names, members), n_codes = self.labels.members(distinct), len(distinct[0])
            places = pd.Index(self.classes).get_indexer([f"class_{name}" for name in names]) + 1
        if len(part) > _FEW_SPLITS:  # Most rows are like many others, so take each kind once.
            hashes = hash_rows([pa.array(column, pa.int64()) for column in (codes, *units.T)])
            _, once, copies = np.unique(hashes, return_index=True, return_counts=True)
            units, codes = units[once], codes[once]
        for split, sizes in enumerate(part):
            sides, times = self._sides(units, split, len(sizes) - 1)
            cells = sides * n_codes + codes if n_codes > 1 else sides
            counts = np.bincount(cells, copies * times, len(sizes) * n_codes).astype(np.int64)
            counts = counts.reshape(len(sizes), n_codes)
            sizes[:, 0] += counts.sum(axis=1)
            if self.labels:
                sizes[:, places[places > 0]] += (counts @ members)[:, places > 0]
        return part

    def _sides(self, units: Array, split: int, left_out: int) -> tuple[Array, Array | int]:
        """Return the number of each row's side, and how often the row is there."""
        scheme = self.rule.scheme
        if scheme.parts:
            codes = scheme.fold_codes(units).astype(np.intp)
            return np.where(codes == NO_FOLD, left_out, codes), 1
        roles = scheme.roles(units, split)
        sides = (roles == TEST).view(np.int8) + np.int8(left_out) * (roles == UNUSED)
        return sides.astype(np.intp), np.maximum(roles, 1) if scheme.repeats_rows else 1

    def merge(self, parts: Sequence[Array]) -> Array:
        return np.asarray(np.sum(parts, axis=0))

    def finish(self, total: Array) -> Array:
        return total
