"""Split row digests into buckets, and find in each bucket those that are on several sides.

A digest is a pair of 64-bit words. Equal rows have equal digests, so they land in the same bucket.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._columns.hashing import hash_order

EXAMPLES = 5


@dataclass(frozen=True)
class Piece:
    """Digests that one task found for one bucket.

    `digests` is an array with two words for each row or, if they were spilled, a file's path and an
    offset in it.
    """

    side: int
    task: int
    rows: int
    digests: Array | tuple[str, int]

    def __sizeof__(self) -> int:  # Dask uses this to decide when a worker should spill.
        return self.digests.nbytes if isinstance(self.digests, np.ndarray) else 0

    def load(self) -> Array:
        """Return the digests."""
        if isinstance(self.digests, np.ndarray):
            return self.digests
        path, offset = self.digests
        return np.fromfile(path, np.uint64, 2 * self.rows, offset=offset).reshape(-1, 2)


@dataclass(frozen=True)
class Cutter:
    """Cuts digests into buckets.

    If `folder` is set, a task spills its digests there once they exceed `allowance`.
    """

    n_buckets: int
    folder: str | None
    allowance: int  # Bytes.

    def cut(self, digests: Array, side: int, task: int, earlier_rows: int) -> list[Piece]:
        """Return a piece for each bucket."""
        order = hash_order(digests[0].copy())
        pairs = np.stack([words.take(order) for words in digests], axis=1)
        # `hash_order` sorts by the high bits only. That is enough, because the lower bits of the
        # edges are zero.
        edges = [(at << 24) // self.n_buckets << 40 for at in range(1, self.n_buckets)]
        cuts = [0, *pairs[:, 0].searchsorted(np.array(edges, np.uint64)).tolist(), len(pairs)]
        if self.folder is None or 16 * (earlier_rows + len(pairs)) <= self.allowance:
            return [Piece(side, task, b - a, pairs[a:b].copy()) for a, b in pairwise(cuts)]
        path = os.path.join(self.folder, uuid.uuid4().hex)
        pairs.tofile(path)
        return [Piece(side, task, b - a, (path, 16 * a)) for a, b in pairwise(cuts)]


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
    pairs = np.concatenate([piece.load() for piece in pieces])
    firsts = np.sort(pairs[:, 0])
    repeats = firsts[1:] == firsts[:-1]
    if not repeats.any():
        return Matches()

    rows = np.argsort(pairs[:, 0])[np.append(repeats, False) | np.append(False, repeats)]
    rows = rows[np.lexsort((rows, pairs[rows, 1], pairs[rows, 0]))]
    owners = np.cumsum([piece.rows for piece in pieces]).searchsorted(rows, side="right")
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
