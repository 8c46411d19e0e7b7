"""Split row digests into buckets, and find in each bucket those that are on several sides.

A digest is a pair of 64-bit words. Equal rows have equal digests, so they land in the same bucket.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._columns.hashing import hash_order
from dasksplit._engine.buckets import Buckets, Words

EXAMPLES = 5


class Piece(NamedTuple):
    """The digests that one task found for one bucket, with two words for each row."""

    side: int
    task: int
    digests: Words


def cut(buckets: Buckets, digests: Array, earlier_rows: int) -> list[Words]:
    """Return the digests of each bucket. `earlier_rows` is how many the task has cut before."""
    order = hash_order(digests[0].copy())
    pairs = np.stack([words.take(order) for words in digests], axis=1)
    # `hash_order` sorts by the high bits only. That is enough, because the lower bits of the edges
    # are zero.
    edges = [(at << 24) // buckets.count << 40 for at in range(1, buckets.count)]
    pieces = np.split(pairs, pairs[:, 0].searchsorted(np.array(edges, np.uint64)))
    return buckets.store(pieces, 16 * earlier_rows)


class Match(NamedTuple):
    """A digest that is on several sides.

    `task` is a task of the first of those sides that read the row, so the row can be fetched as an
    example.
    """

    digest: int
    sides: list[int]
    task: int


@dataclass(frozen=True)
class Matches:
    """The number of distinct rows that are on several sides, and a few of them."""

    count: int = 0
    examples: list[Match] = field(default_factory=list)
    # The numbers of pairs of equal rows that are on different sides, and on the same side.
    pairs_across: int = 0
    pairs_within: int = 0

    @staticmethod
    def merge(parts: Sequence[Matches]) -> Matches:
        """Add up the matches of several buckets."""
        examples = sorted(example for part in parts for example in part.examples)
        return Matches(
            sum(part.count for part in parts),
            examples[:EXAMPLES],
            sum(part.pairs_across for part in parts),
            sum(part.pairs_within for part in parts),
        )


def find_matches(pieces: list[Piece]) -> Matches:
    """Find the digests in one bucket that are on several sides."""
    if not pieces:
        return Matches()
    pieces = sorted(pieces, key=lambda piece: (piece.side, piece.task))
    pairs = np.concatenate([piece.digests.load() for piece in pieces])
    firsts = np.sort(pairs[:, 0])
    repeats = firsts[1:] == firsts[:-1]
    if not repeats.any():
        return Matches()

    rows = np.argsort(pairs[:, 0])[np.append(repeats, False) | np.append(False, repeats)]
    rows = rows[np.lexsort((rows, pairs[rows, 1], pairs[rows, 0]))]
    owners = np.cumsum([len(piece.digests) for piece in pieces]).searchsorted(rows, side="right")
    sides, pairs = np.array([piece.side for piece in pieces])[owners], pairs[rows]
    starts = np.union1d(run_starts(pairs[:, 0]), run_starts(pairs[:, 1]))
    stops = np.append(starts[1:], len(rows))
    shared = np.flatnonzero(sides[starts] != sides[stops - 1])
    examples = [
        Match(int(pairs[a, 0]), np.unique(sides[a:b]).tolist(), pieces[owners[a]].task)
        for a, b in zip(starts[shared[:EXAMPLES]], stops[shared[:EXAMPLES]], strict=True)
    ]
    every, within = (
        _pairs(runs, len(rows)) for runs in (starts, np.union1d(starts, run_starts(sides)))
    )
    return Matches(len(shared), examples, every - within, within)


def _pairs(starts: Array, total: int) -> int:
    """Count the pairs of items that are in the same run."""
    sizes = np.diff(starts, append=total)
    return int((sizes * (sizes - 1) // 2).sum())
