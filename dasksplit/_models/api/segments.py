"""Divides the rows that `score` reads into segments, each of which it treats as a split."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import setting
from dasksplit._counting.groups import CountGroups
from dasksplit._models.data.narrowing import Segments
from dasksplit._models.data.readers import SplitReader

# A segment's summary for the bootstrap can take some megabytes, in each task.
_SEGMENTS_AT_ONCE = 32


def segment_columns(by: Any, taken: list[str]) -> list[Hashable]:
    """Check the argument `by`, and return its columns. The result has those in `taken` already."""
    names = [] if by is None else list(by) if isinstance(by, list) else [by]
    if not all(isinstance(name, str | int) for name in names):
        raise TypeError("by must be the name of a column, or a list of names. Make it a column.")
    if clashes := [name for name in names if name in taken]:
        raise SplitError(f"The result has its own column {listed(clashes)}. Rename the one in df.")
    return list(dict.fromkeys(names))


def segment_readers(
    reader: SplitReader, by: list[Hashable]
) -> Iterator[tuple[SplitReader, list[tuple[Any, ...]]]]:
    """Yield readers, each with the values of `by` in each of its splits."""
    if not by:
        yield reader, [()]
        return
    reader.source.require(by)
    table = reader.source.count(CountGroups(by, "group")).locator.table
    if len(table) > setting("max-listed"):
        raise SplitError(
            f"by={listed(by)} gives {len(table):,} segments. Use fewer, for example with pd.cut, "
            "or raise dasksplit.max-listed."
        )
    values = list(zip(*(column.to_pylist() for column in table.keys), strict=True))
    reader = reader.narrowed(Segments(by, table))
    for start in range(0, len(values), _SEGMENTS_AT_ONCE):
        some = values[start : start + _SEGMENTS_AT_ONCE]
        yield replace(reader, splits=range(start, start + len(some))), some
