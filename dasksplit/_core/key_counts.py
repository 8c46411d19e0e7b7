"""Rows per key, in a form that merges across partitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._core.arrays import Array, run_starts
from dasksplit._core.hashing import hash_rows
from dasksplit._core.keys import (
    Keys,
    concat_keys,
    equal_rows,
    plain_integers,
    sort_order,
    take_keys,
)


@dataclass(frozen=True, eq=False)
class KeyCounts:
    """Keys and their row counts. Until `in_order` is called, a rare key may be listed twice."""

    keys: Keys
    counts: Array

    def __len__(self) -> int:
        return len(self.counts)

    @classmethod
    def of(cls, keys: Keys) -> KeyCounts:
        """Count the rows of one block."""
        integers = plain_integers(keys)
        if integers is None:
            return _sum_neighbours(keys, None, _hash_order(keys))
        ordered = np.sort(integers)
        starts = run_starts(ordered)
        return cls([pa.array(ordered[starts])], np.diff(starts, append=len(ordered)))

    @classmethod
    def merge(cls, parts: Sequence[KeyCounts]) -> KeyCounts:
        """Add up the counts of several blocks."""
        if len(parts) == 1:
            return parts[0]
        keys = concat_keys([part.keys for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        integers = plain_integers(keys)
        # The stable sort merges the sorted runs that it finds.
        order = _hash_order(keys) if integers is None else np.argsort(integers, kind="stable")
        return _sum_neighbours(keys, counts, order)

    def in_order(self) -> KeyCounts:
        """Return each key once, in ascending order."""
        integers = plain_integers(self.keys)
        if integers is not None and (integers[1:] > integers[:-1]).all():
            return self
        return _sum_neighbours(self.keys, self.counts, sort_order(self.keys))


def _hash_order(keys: Keys) -> Array:
    """Bring equal keys together, several times faster than sorting them by value.

    Each row's number replaces the low bits of its hash, so a plain sort gives the order. Keys
    whose shortened hashes collide may interleave, which only leaves them for a later merge.
    """
    packed = hash_rows(keys)
    number_bits = np.uint64(2 ** len(packed).bit_length() - 1)
    packed &= ~number_bits
    packed |= np.arange(len(packed), dtype=np.uint64)
    packed.sort()
    packed &= number_bits
    return packed.view(np.int64)


def _sum_neighbours(keys: Keys, counts: Array | None, order: Array) -> KeyCounts:
    if not len(order):
        return KeyCounts(keys, np.zeros(0, np.int64))
    ordered = take_keys(keys, order)
    repeats = equal_rows([column[1:] for column in ordered], [column[:-1] for column in ordered])
    starts = np.flatnonzero(np.concatenate([[True], ~repeats]))
    ends = np.append(starts[1:], len(order))
    running = ends if counts is None else counts[order].cumsum()[ends - 1]
    return KeyCounts(take_keys(ordered, starts), np.diff(running, prepend=0))
