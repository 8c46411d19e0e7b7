"""Check that a frame gives the same rows on every compute.

An operation such as `map_partitions` may be random. For a frame that has one, a first pass records
checksums of each partition, and later computes are compared with them.
"""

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
    """Two checksums of one column in one partition."""

    values: int  # Depends on the values, but not on their order.
    order: int  # Depends on their order too.


@dataclass(frozen=True)
class PartitionChecksum:
    """The number of rows in one partition, and the checksums of its columns."""

    rows: int
    columns: dict[Hashable, ColumnChecksum]

    @classmethod
    def of(cls, block: PandasBlock, columns: Sequence[Hashable]) -> PartitionChecksum:
        """Compute the checksums of some columns of a partition."""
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
    """Computes the checksums of each partition of a frame."""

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
    """Returns a partition unchanged, or raises if `columns` differ from their checksums."""

    planned: PartitionChecksum
    operation: str
    columns: list[Hashable]
    meta: pd.DataFrame
    in_order: bool = True

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = [name for name in self.columns if name in self.planned.columns]
        found = PartitionChecksum.of(PandasBlock(frame, self.meta), columns)
        if found.rows != self.planned.rows:
            raise self._changed("other rows", "train and test would not add up to the frame")
        for name, now in found.columns.items():
            then = self.planned.columns[name]
            if now.values != then.values:
                raise self._changed(f"other values of {name!r}", "train and test would not match")
            if now.order != then.order and self.in_order:
                raise self._changed("another row order", "features and labels would not line up")
        return frame

    def _changed(self, what: str, outcome: str) -> SplitError:
        return SplitError(
            f"The frame goes through {self.operation}, and has {what} on each compute, so "
            f"{outcome}. Seed it, or persist() the frame or write it to Parquet first."
        )
