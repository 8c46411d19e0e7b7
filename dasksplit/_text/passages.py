"""Find the texts that have a passage, which is a run of n words, in common with other texts."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import Block
from dasksplit._columns.table import KeyTable
from dasksplit._counting.pooled import PooledAggregation, TallyRows
from dasksplit._engine.source import Source
from dasksplit._text.normalizing import normalized_windows, read_texts
from dasksplit._text.shingles import Shingles, shingles_of, words_of


@dataclass(frozen=True, eq=False)
class Passages:
    """The passages of `length` words in a column: all of them, or only those among `known`."""

    column: Hashable
    length: int
    known: Array | None = None  # Distinct hashes, in ascending order as signed integers.

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    @cached_property
    def _table(self) -> KeyTable:
        return KeyTable([pa.array(self.known)])

    def windows(self, block: Block) -> Iterator[Shingles]:
        """Yield the hashes of the passages and their rows, for a few rows at a time."""
        start = 0
        for texts in normalized_windows(read_texts(block, self.column)):
            hashes, owners = shingles_of(texts, self.length)
            found = Shingles(hashes.view(np.int64), owners + start)
            start += len(texts)
            if self.known is None:
                yield found
            elif len(self.known):
                hits = np.flatnonzero(self._table.find([pa.array(found.hashes)]) >= 0)
                yield Shingles(found.hashes[hits], found.owners[hits])

    def of(self, block: Block) -> Shingles:
        """Return the passages of a whole block."""
        none = Shingles(*np.zeros((2, 0), np.int64))
        return Shingles(*map(np.concatenate, zip(none, *self.windows(block), strict=True)))

    def __call__(self, block: Block) -> Array:
        """Tell which rows have one of the passages."""
        found = np.zeros(len(block), bool)
        for window in self.windows(block):
            found[window.owners] = True
        return found


def distinct(hashes: Sequence[Array]) -> Array:
    """Return the hashes of several arrays, each once and in ascending order."""
    ordered = np.sort(np.concatenate(hashes))
    return np.asarray(ordered[run_starts(ordered)])


@dataclass(frozen=True, eq=False)
class CollectPassages(PooledAggregation[Array, Array]):
    """Collects the distinct hashes of the passages."""

    passages: Passages
    most: int = field(default_factory=lambda: setting("max-groups"))

    def reads(self) -> list[Hashable]:
        return [self.passages.column]

    def start(self) -> Array:
        return np.zeros(0, np.int64)

    def step(self, part: Array, block: Block) -> Array:
        return self.merge([part, *(window.hashes for window in self.passages.windows(block))])

    def merge(self, parts: Sequence[Array]) -> Array:
        if len(merged := distinct(parts)) > self.most:
            raise SplitError(
                f"The test texts have more than {self.most:,} runs of {self.passages.length} "
                "words, and those must fit in memory. Check that test is the smaller table, match "
                "whole texts with similarity (--similarity), or raise dasksplit.max-groups."
            )
        return merged

    def finish(self, total: Array) -> Array:
        return total


def rows_with_passages(source: Source, passages: Passages) -> int:
    """Count the rows that have one of the passages."""
    return source.count(TallyRows([passages.column], partial(_matches, passages)))


def _matches(passages: Passages, block: Block) -> int:
    return int(np.count_nonzero(passages(block)))


def _short_texts(passages: Passages, block: Block) -> int:
    windows = normalized_windows(read_texts(block, passages.column))
    lengths = (words_of(texts)[1] for texts in windows)
    return sum(int(np.count_nonzero((n > 0) & (n < passages.length))) for n in lengths)


def short_text_warnings(test: Source, passages: Passages) -> list[str]:
    """Return a warning if some test texts are too short to be found inside others."""
    if not (count := test.count(TallyRows([passages.column], partial(_short_texts, passages)))):
        return []
    return [
        f"{count:,} of the test texts have fewer than {passages.length} words, so they are not "
        "found inside longer texts. To find them, lower overlap (--overlap)."
    ]
