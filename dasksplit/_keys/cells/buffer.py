"""Change a plan by cells so that no train row is near a test cell."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import refuse_long_list
from dasksplit._columns.blocks import Block
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import Countable
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.sizes import recount
from dasksplit._keys.cells.grid import Neighbours
from dasksplit._rules.locators import Found, GroupLocator, Inputs, TableInfo, ValueLocator
from dasksplit._rules.narrowed import TrainFiltered
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution


@dataclass(eq=False)
class BufferLocator(ValueLocator):
    """Maps each row to its cell's number, followed by the ranges of the cells in its buffer."""

    unit = GroupLocator.unit
    why_no_table = "whether a row trains depends on where it is in its cell"

    inner: GroupLocator

    def __post_init__(self) -> None:
        self.columns, self.missing = self.inner.columns, self.inner.missing

    @cached_property
    def neighbours(self) -> Neighbours:
        """What finds the planned cells in a row's buffer."""
        key: Any = self.columns[0]
        found: Neighbours = key.neighbours(self.inner.table.keys[0])
        return found

    @property
    def group_table(self) -> GroupLocator:
        return self.inner

    @property
    def why_no_new_rows(self) -> str:
        return (
            "has a buffer around its test cells ({splitter}), and a new test cell could be near "
            "rows that it holds as train. Split all the data again, with plan.extend(df) to keep "
            "the folds of the known cells."
        )

    def handling(self, missing: str | None, conflicts: str) -> BufferLocator:
        return replace(self, inner=self.inner.handling(missing, conflicts))

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        return self.inner.checked(info, wanted)

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        key: Any = self.columns[0]
        points, is_null = key.points(block)
        cells = pa.array(key.grid.cells(points), mask=is_null)
        own, kept = self.inner.locate(inputs, block.with_values(key, cells), rows)
        ranges = self.neighbours.ranges(points)
        if is_null is not None:
            ranges[:, is_null] = 0
        for chosen in (rows, kept):
            ranges = ranges if chosen is None else ranges[:, chosen]
        return np.vstack([own.astype(ranges.dtype), ranges]).T, kept

    def sample(self, most: int) -> Array:
        return self.inner.sample(most)[:, None]


def add_buffer(solution: Solution, rows: Countable) -> None:
    """Leave the rows near a test cell out of train, and count the sizes again."""
    rule, (groups, *others) = solution.rule, solution.rule.locators
    scheme = rule.scheme
    if others or not groups.keeps_groups_whole:
        raise SplitError(
            "buffer_km (--buffer-km) needs a splitter that goes by groups alone, such as "
            "GroupKFold or Holdout. Leave it out here."
        )
    if scheme.parts and not scheme.parts.knows_train:
        raise SplitError(
            "buffer_km (--buffer-km) leaves rows out of the train part. Call one part 'train'."
        )
    refuse_long_list(scheme.n_splits, "buffers")
    if by_hash := rule.by_hash:  # The buffer needs a table of the cells that have rows.
        summary = rows.count(CountGroups(by_hash.columns, by_hash.missing))
        groups, solution.dropped_rows = summary.locator, summary.dropped_rows
        hashes = hash_rows(summary.locator.table.keys, by_hash.salt)
        scheme = scheme.with_piles(scheme.fold_codes(hashes)[None])
    assert isinstance(groups, GroupLocator)
    locator = BufferLocator(groups)
    solution.rule = Rule.of(TrainFiltered(scheme, locator.neighbours.order), locator)
    recount(solution, rows)
    assert solution.sizes is not None
    trains = scheme.parts.train_and_test[0] if scheme.parts else 0
    if not (sizes := solution.sizes[:, trains, 0]).all():
        raise SplitError(
            f"The buffer leaves no train rows in split {sizes.argmin()}. Lower buffer_km "
            "(--buffer-km), or use larger cells."
        )
