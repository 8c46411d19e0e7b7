"""Rows per key, in a form that merges across partitions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, run_starts
from dasksplit._keys.canonical import (
    Keys,
    concat_keys,
    equal_rows,
    plain_integers,
    sort_order,
    take_keys,
)
from dasksplit._keys.hashing import hash_rows
from dasksplit._keys.text_words import WINDOW_ROWS, as_words, from_words, is_plain_text


class KeyCounts:
    """Keys and their row counts. Until `in_order` is called, a rare key may be listed twice."""

    def __init__(self, keys: Keys, counts: Array) -> None:
        self._keys, self.counts = keys, counts

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def keys(self) -> Keys:
        """The keys, in the order of `counts`."""
        return self._keys

    @staticmethod
    def of(keys: Keys) -> KeyCounts:
        """Count the rows of one block."""
        if (integers := plain_integers(keys)) is not None:
            ordered = np.sort(integers)
            starts = run_starts(ordered)
            return KeyCounts([pa.array(ordered[starts])], np.diff(starts, append=len(ordered)))
        if is_plain_text(keys) and (words := as_words(keys[0])) is not None:
            return _WordCounts(*_sum_words(words, _hash_words(words), None), keys[0].type)
        return _sum_neighbours(keys, None, hash_order(hash_rows(keys)))

    @staticmethod
    def merge(parts: Sequence[KeyCounts]) -> KeyCounts:
        """Add up the counts of several blocks."""
        if len(parts) == 1:
            return parts[0]
        packed = [part for part in parts if isinstance(part, _WordCounts)]
        if len(packed) == len(parts) and len({(p.words.shape[1], p.kind) for p in packed}) == 1:
            return _merge_words(packed)
        counts = np.concatenate([part.counts for part in parts])
        keys = concat_keys([part.keys for part in parts])
        integers = plain_integers(keys)
        # The stable sort merges the sorted runs that it finds.
        order = hash_order(hash_rows(keys)) if integers is None else integers.argsort(kind="stable")
        return _sum_neighbours(keys, counts, order)

    def in_order(self) -> KeyCounts:
        """Return each key once, in ascending order."""
        keys = self.keys
        integers = plain_integers(keys)
        if integers is not None and (integers[1:] > integers[:-1]).all():
            return self
        return _sum_neighbours(keys, self.counts, sort_order(keys))


class _WordCounts(KeyCounts):
    """Short text keys, kept as words in the order of their hashes for the next merge."""

    def __init__(self, words: Array, counts: Array, kind: pa.DataType) -> None:
        self.words, self.counts, self.kind = words, counts, kind

    @property
    def keys(self) -> Keys:
        return [from_words(self.words, self.kind)]


def _merge_words(parts: Sequence[_WordCounts]) -> _WordCounts:
    """Merge one range of hashes at a time, so that each sort stays small."""
    bits = (sum(map(len, parts)) // (4 * WINDOW_ROWS)).bit_length()
    edges = np.array([at << (64 - bits) for at in range(1, 2**bits)], np.uint64)
    ranges = []
    for part in parts:
        hashes = _hash_words(part.words)
        # A part is in order by its hashes' high bits only, which are all that the edges have.
        cuts = [0, *hashes.searchsorted(edges).tolist(), len(hashes)]
        ranges.append(
            [(part.words[a:b], hashes[a:b], part.counts[a:b]) for a, b in itertools.pairwise(cuts)]
        )
    sums = [
        _sum_words(*map(np.concatenate, zip(*same_range, strict=True)))
        for same_range in zip(*ranges, strict=True)
        if any(len(words) for words, _, _ in same_range)
    ]
    words, counts = map(np.concatenate, zip(*sums, strict=True))
    return _WordCounts(words, counts, parts[0].kind)


def _sum_words(words: Array, hashes: Array, counts: Array | None) -> tuple[Array, Array]:
    order = hash_order(hashes)
    is_first = np.ones(len(order), bool)
    for start in range(1, len(order), WINDOW_ROWS):
        rows = words.take(order[start - 1 : start + WINDOW_ROWS], axis=0)
        differs = functools.reduce(np.logical_or, (rows[1:] != rows[:-1]).T)
        is_first[start : start + WINDOW_ROWS] = differs
    starts = np.flatnonzero(is_first)
    return words.take(order[starts], axis=0), _run_sums(counts, order, starts)


def _hash_words(words: Array) -> Array:
    hashes = np.zeros(len(words), np.uint64)
    for start in range(0, len(words), WINDOW_ROWS):
        window = hashes[start : start + WINDOW_ROWS]
        for column in words[start : start + WINDOW_ROWS].T:
            window ^= window >> np.uint64(32)
            window ^= column
            window *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def hash_order(hashes: Array) -> Array:
    """Bring equal keys together, several times faster than sorting them by value.

    Each row's number replaces the low bits of its hash, so a plain sort gives the order. Keys
    whose shortened hashes collide may interleave, which only leaves them for a later merge.
    """
    number_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    hashes &= ~number_bits
    hashes |= np.arange(len(hashes), dtype=np.uint64)
    hashes.sort()
    hashes &= number_bits
    return hashes.view(np.int64)


def _sum_neighbours(keys: Keys, counts: Array | None, order: Array) -> KeyCounts:
    if not len(order):
        return KeyCounts(keys, np.zeros(0, np.int64))
    ordered = take_keys(keys, order)
    repeats = equal_rows([column[1:] for column in ordered], [column[:-1] for column in ordered])
    starts = np.flatnonzero(np.append(True, ~repeats))
    return KeyCounts(take_keys(ordered, starts), _run_sums(counts, order, starts))


def _run_sums(counts: Array | None, order: Array, starts: Array) -> Array:
    ends = np.append(starts[1:], len(order))
    return np.diff(ends if counts is None else counts.take(order).cumsum()[ends - 1], prepend=0)
