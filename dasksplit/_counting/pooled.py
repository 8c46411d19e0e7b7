"""Combine small blocks before counting, for aggregations that ignore partition boundaries."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from dasksplit._base.pooling import pool
from dasksplit._columns.blocks import ArrowBlock, Block
from dasksplit._counting.aggregation import Aggregation, Part, Summary

_POOL_BYTES = 2**23
_LARGE_ROWS = 2**18


class PooledAggregation(Aggregation[Part, Summary]):
    """An aggregation whose `step` may be given the rows of several partitions as one block."""


@dataclasses.dataclass(frozen=True, eq=False)
class TallyRows(PooledAggregation[int, int]):
    """Adds up the number that a function gives for each block."""

    columns: list[Hashable]
    of_block: Callable[[Block], int]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> int:
        return 0

    def step(self, part: int, block: Block) -> int:
        return part + self.of_block(block)

    def merge(self, parts: Sequence[int]) -> int:
        return sum(parts)

    def finish(self, total: int) -> int:
        return total


def pooled(blocks: Iterable[Block]) -> Iterator[Block]:
    """Concatenate consecutive small blocks, because each call on a block has a fixed cost."""
    return pool(blocks, _joined, _size, _POOL_BYTES, _differ_only_in_rows)


def _size(block: Block) -> int:
    """Return a block's bytes. A large or non-Arrow block gains nothing, so it counts as full."""
    if not isinstance(block, ArrowBlock) or len(block) >= _LARGE_ROWS:
        return _POOL_BYTES
    return int(block.table.get_total_buffer_size())


def _differ_only_in_rows(first: Any, block: Any) -> bool:
    """Tell whether two blocks have the same schema and attributes, so that they can be joined."""
    one, other = ({**vars(each), "table": each.table.schema} for each in (first, block))
    return one == other


def _joined(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    table = pa.concat_tables(each.table for each in blocks).combine_chunks()
    return dataclasses.replace(blocks[0], table=table)
