"""Check that a frame with an operation of unknown kind gives the same rows on every compute."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dasksplit._base.errors import SplitError
from dasksplit._counting.aggregation import Aggregation
from dasksplit._keys.blocks import Block, PandasBlock
from dasksplit._keys.hashing import hash_rows

_SAMPLED_OBJECTS = 256  # Lists and the like are hashed through their text, which is slow.


class ColumnPrint(NamedTuple):
    """Digests of a column's values."""

    values: int  # Whatever their order.
    order: int


@dataclass(frozen=True)
class Print:
    """What one partition held."""

    rows: int
    columns: dict[Hashable, ColumnPrint]

    @classmethod
    def of(cls, block: PandasBlock, columns: Sequence[Hashable]) -> Print:
        """Digest a partition."""
        return cls(len(block), {name: _column_print(block, name) for name in columns})


def _column_print(block: PandasBlock, name: Hashable) -> ColumnPrint:
    try:
        (column,) = block.keys([name])
    except SplitError:
        step = max(len(block) // _SAMPLED_OBJECTS, 1)
        column = block.take(np.arange(0, len(block), step)).hashable(name)
    hashes = hash_rows([column])
    weights = np.arange(1, 2 * len(hashes), 2, dtype=np.uint64)
    return ColumnPrint(int(hashes.sum()), int(np.dot(hashes, weights)))


@dataclass(frozen=True)
class TakePrints(Aggregation[list[Print], list[Print]]):
    """Digests each partition of a frame."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> list[Print]:
        return []

    def step(self, part: list[Print], block: Block) -> list[Print]:
        assert isinstance(block, PandasBlock)
        return [Print.of(block, self.columns)]

    def merge(self, parts: Sequence[list[Print]]) -> list[Print]:
        return [each for part in parts for each in part]

    def finish(self, total: list[Print]) -> list[Print]:
        return total


@dataclass(frozen=True)
class CheckPrint:
    """Passes a partition on, if it holds in these columns what it held before."""

    planned: Print
    operation: str
    columns: list[Hashable]
    meta: pd.DataFrame
    in_order: bool = True

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = [name for name in self.columns if name in self.planned.columns]
        found = Print.of(PandasBlock(frame, self.meta), columns)
        if found.rows != self.planned.rows:
            raise self._changed("other rows", "train and test would not add up to it")
        for name, now in found.columns.items():
            then = self.planned.columns[name]
            if now.values != then.values:
                raise self._changed(f"other values of {name!r}", "its sides would not fit together")
            if now.order != then.order and self.in_order:
                raise self._changed("another row order", "features and labels would not line up")
        return frame

    def _changed(self, what: str, outcome: str) -> SplitError:
        return SplitError(
            f"The frame goes through {self.operation}, and has {what} on each compute, so "
            f"{outcome}. Seed it, or persist() the frame or write it to Parquet first."
        )
