"""Digest rows in the output's types, so that new rows can be compared with those it holds.

A digest has three 64-bit words. The first two cover the row's values. The third covers its labels
in an unnamed pandas index, if one is stored. The third word is zero for a row without such labels,
and that row then matches a row with any labels.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import ArrowBlock, Block
from dasksplit._columns.hashing import mix
from dasksplit._digests.column_types import is_text
from dasksplit._digests.rows import Digester
from dasksplit._engine.source import Source
from dasksplit._output.tables import Shape, stored_table
from dasksplit._rules.rule import Rule
from dasksplit._sources.text.json_lines import parse_lines
from dasksplit._storage.json_lines import as_json_lines
from dasksplit._storage.schemas import UNNAMED_INDEX
from dasksplit._storage.sinks import JsonSink

WORDS = 3


@dataclass(frozen=True)
class RowValues:
    """Digests both the rows of an output and the rows that are appended to it."""

    shape: Shape
    parsed: dict[Hashable, bool]  # As in `Digester`.
    from_pandas: bool
    to_json: bool  # Whether typed rows become JSON, and so are compared as they will be read back.

    @classmethod
    def of(cls, shape: Shape, rule: Rule, source: Source) -> RowValues:
        """Choose the columns whose text is parsed: the keys, or all if the output is all text."""
        all_text = shape.schema is None or all(map(is_text, shape.schema.types))
        keys = {_loose(name) for each in rule.locators for name in each.key_columns}
        is_key = ((name, _loose(name) in keys) for name in shape.columns)
        parsed: dict[Hashable, bool] = {name: key for name, key in is_key if key or all_text}
        return cls(shape, parsed, source.from_pandas, isinstance(source.sink, JsonSink))

    def table(self, block: Block) -> pa.Table:
        """Return a block's parsed values, in the output's types."""
        if self.to_json:
            return parse_lines(as_json_lines(stored_table(block)).column(0).combine_chunks())
        if self.shape.schema is None:
            assert isinstance(block, ArrowBlock)
            return block.table
        stored = stored_table(block)
        table = self.shape.conform(stored, from_pandas=self.from_pandas)
        return table.select([name for name in table.column_names if name in stored.column_names])

    def digests(self, table: pa.Table) -> Array:
        """Return an array with the three words of each row."""
        labels = [name for name in table.column_names if name.startswith(UNNAMED_INDEX)]
        values = [name for name in table.column_names if name not in labels]
        digester, block = Digester({}, self.parsed), ArrowBlock(table)
        return np.column_stack([*digester.rows(block, values), digester.rows(block, labels)[0]])


def _loose(name: object) -> str:
    return str(name).strip().casefold()


def checksum(digests: Array, copies: Array | None = None) -> Array:
    """Return a two-word checksum of rows that does not depend on their order.

    The checksums of several blocks can be added. `copies` says how many times each row counts.
    """
    # Mix each digest first. A digest is a sum over cells, so a plain sum would not change if two
    # rows swapped a value.
    first = mix(digests[:, 0] + mix(digests[:, 2] + np.uint64(1)))
    words = np.stack([first, mix(digests[:, 1] ^ first)])
    return np.asarray((words if copies is None else words * copies).sum(axis=1))


def checksum_text(parts: list[Array]) -> str:
    """Add up checksums, and format the sum in hexadecimal for the manifest."""
    total = np.array(parts, np.uint64).reshape(-1, 2).sum(axis=0)
    return "".join(f"{word:016x}" for word in total.tolist())
