"""Check that a frame with an operation of unknown kind gives the same rows on every compute."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._columns.hashing import hash_rows
from dasksplit._counting.aggregation import Aggregation

_SAMPLED_OBJECTS = 256  # Lists and the like are hashed through their text, which is slow.


class ColumnChecksum(NamedTuple):
    """Digests of a column's values."""

    values: int  # Whatever their order.
    order: int


@dataclass(frozen=True)
class PartitionChecksum:
    """What one partition held."""

    rows: int
    columns: dict[Hashable, ColumnChecksum]

    @classmethod
    def of(cls, block: PandasBlock, columns: Sequence[Hashable]) -> PartitionChecksum:
        """Digest a partition."""
        return cls(len(block), {name: _column_checksum(block, name) for name in columns})


def _column_checksum(block: PandasBlock, name: Hashable) -> ColumnChecksum:
    try:
        (column,) = block.keys([name])
    except SplitError:
        step = max(len(block) // _SAMPLED_OBJECTS, 1)
        column = block.take(np.arange(0, len(block), step)).hashable(name)
    hashes = hash_rows([column])
    weights = np.arange(1, 2 * len(hashes), 2, dtype=np.uint64)
    return ColumnChecksum(int(hashes.sum()), int(np.dot(hashes, weights)))


@dataclass(frozen=True)
class ComputeChecksums(Aggregation[list[PartitionChecksum], list[PartitionChecksum]]):
    """Digests each partition of a frame."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> list[PartitionChecksum]:
        return []

    def step(self, part: list[PartitionChecksum], block: Block) -> list[PartitionChecksum]:
        assert isinstance(block, PandasBlock)
        return [PartitionChecksum.of(block, self.columns)]

    def merge(self, parts: Sequence[list[PartitionChecksum]]) -> list[PartitionChecksum]:
        return [each for part in parts for each in part]

    def finish(self, total: list[PartitionChecksum]) -> list[PartitionChecksum]:
        return total


@dataclass(frozen=True)
class VerifyChecksum:
    """Passes a partition on, if it holds in these columns what it held before."""

    planned: PartitionChecksum
    operation: str
    columns: list[Hashable]
    meta: pd.DataFrame
    in_order: bool = True

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = [name for name in self.columns if name in self.planned.columns]
        found = PartitionChecksum.of(PandasBlock(frame, self.meta), columns)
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
