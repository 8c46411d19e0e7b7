"""Count small partitions together, where it does not matter which partition a row is in."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from dasksplit._counting.aggregation import Aggregation, Part, Summary
from dasksplit._keys.blocks import ArrowBlock, Block

_POOL_BYTES = 2**23
_LARGE_ROWS = 2**18


class PooledAggregation(Aggregation[Part, Summary]):
    """An aggregation whose `step` may be given the rows of several partitions as one block."""


def pooled(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join small blocks that follow each other, since each call on a block has a fixed cost."""
    waiting: list[ArrowBlock] = []
    size = 0
    for block in blocks:
        if not isinstance(block, ArrowBlock):
            yield block
            continue
        if waiting and _all_but_rows(waiting[0]) != _all_but_rows(block):
            yield _joined(waiting)
            size = 0
        waiting.append(block)
        size += block.table.get_total_buffer_size()
        if size >= _POOL_BYTES or len(block) >= _LARGE_ROWS:
            yield _joined(waiting)
            size = 0
    if waiting:
        yield _joined(waiting)


def _all_but_rows(block: ArrowBlock) -> dict[str, Any]:
    return {**vars(block), "table": block.table.schema}


def _joined(waiting: list[ArrowBlock]) -> ArrowBlock:
    """Empty the list, and return its blocks as one."""
    block = waiting[0]
    if len(waiting) > 1:
        table = pa.concat_tables(each.table for each in waiting).combine_chunks()
        block = dataclasses.replace(block, table=table)
    waiting.clear()
    return block
