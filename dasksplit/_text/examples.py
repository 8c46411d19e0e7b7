"""Fetch a few texts for a message, since plans and counts hold only their hashes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import Block
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._text.normalizing import read_texts
from dasksplit._text.shingles import Shingles

Examples: TypeAlias = dict[int, str]
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True, eq=False)
class FindTexts(PooledAggregation[Examples, Examples]):
    """Finds the start of one text for each of the `wanted` hashes."""

    column: Hashable
    hashes_of: Callable[[Block], Shingles]  # Gives a block's hashes, each with its row.
    wanted: Array

    def reads(self) -> list[Hashable]:
        return [self.column]

    def start(self) -> Examples:
        return {}

    def step(self, part: Examples, block: Block) -> Examples:
        if len(part) < len(self.wanted):
            (hashes, owners), texts = self.hashes_of(block), read_texts(block, self.column)
            for each in self.wanted:
                for row in owners[np.flatnonzero(hashes == each)[:1]].tolist():
                    part.setdefault(int(each), _shortened(texts[row].as_py()))
        return part

    def merge(self, parts: Sequence[Examples]) -> Examples:
        return {each: text for part in reversed(parts) for each, text in part.items()}

    def finish(self, total: Examples) -> Examples:
        return total


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
