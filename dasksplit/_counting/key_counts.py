"""Count the rows of each key, in a form that can be merged across partitions.

Integer keys and short text keys have fast paths. Other keys are brought together by their
hashes.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, code_type, rows_by_code, run_starts
from dasksplit._columns.canonical import (
    Keys,
    concat_keys,
    equal_rows,
    plain_integers,
    sort_order,
    take_keys,
)
from dasksplit._columns.hashing import hash_order, hash_rows
from dasksplit._columns.packing import Packing, pack
from dasksplit._columns.table import KeyTable
from dasksplit._columns.text_words import WINDOW_ROWS

_MERGED_AT_ONCE = 2**17
_HASHED_AT_ONCE = 2**16
_COMPARED_AT_ONCE = 2**16
_MARK_EVERY = 2**9


class KeyCounts:
    """Keys and their row counts.

    After a rare hash collision, a key may be listed twice. `in_order` combines such entries.
    """

    def __init__(self, keys: Keys, counts: Array) -> None:
        self._keys, self.counts = keys, counts

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def keys(self) -> Keys:
        """The keys, in the order of `counts`."""
        return self._keys

    @property
    def nbytes(self) -> int:
        """The memory that the keys and counts take."""
        return int(sum(column.nbytes for column in self._keys) + self.counts.nbytes)

    def cut(self, bits: int, buckets: int) -> Iterator[tuple[int, KeyCounts]]:
        """Bucket the keys by the top `bits` bits of their hashes.

        Yield the number and the counts of each non-empty bucket whose number is below `buckets`.
        """
        codes = np.empty(len(self), code_type(buckets))
        for start in range(0, len(self), _HASHED_AT_ONCE):
            window = slice(start, start + _HASHED_AT_ONCE)
            high_bits = hash_rows(self._keys_in(window)) >> np.uint64(64 - bits)
            codes[window] = np.minimum(high_bits, buckets)
        for bucket, rows in rows_by_code(codes):
            if bucket >= buckets:
                break
            yield bucket, self._take(rows)

    def _keys_in(self, window: slice) -> Keys:
        return [column[window] for column in self._keys]

    def _take(self, rows: Array) -> KeyCounts:
        return KeyCounts(take_keys(self._keys, rows), self.counts[rows])

    def narrowed(self) -> KeyCounts:
        """Return a copy whose counts have the smallest integer type that holds them."""
        narrow = copy.copy(self)
        narrow.counts = self.counts.astype(code_type(int(self.counts.max(initial=0))))
        return narrow

    @staticmethod
    def of(keys: Keys) -> KeyCounts:
        """Count the rows of one block."""
        if (integers := plain_integers(keys)) is not None:
            ordered = np.sort(integers)
            starts = run_starts(ordered)
            return KeyCounts([pa.array(ordered[starts])], np.diff(starts, append=len(ordered)))
        if packed := pack(keys):
            words, packing = packed
            return _WordCounts(*_sum_words(words, _hash_words(words), None), packing)
        return _sum_neighbours(keys, None, hash_order(hash_rows(keys)))

    @staticmethod
    def merge(parts: Sequence[KeyCounts]) -> KeyCounts:
        """Add up the counts of several blocks."""
        if len(parts) == 1:
            return parts[0]
        packed = [part for part in parts if isinstance(part, _WordCounts)]
        if len(packed) == len(parts) and len({part.packing for part in packed}) == 1:
            return _merge_words(packed)
        runs = [_ascending_integers(part.keys) for part in parts]
        if all(run is not None for run in runs):
            return _merge_integers(
                [run for run in runs if run is not None], [p.counts for p in parts]
            )
        counts = np.concatenate([part.counts for part in parts])
        keys = concat_keys([part.keys for part in parts])
        integers = plain_integers(keys)
        order = hash_order(hash_rows(keys)) if integers is None else integers.argsort(kind="stable")
        return _sum_neighbours(keys, counts, order)

    def in_order(self) -> KeyCounts:
        """Return each key once, in ascending order."""
        keys = self.keys
        if _ascending_integers(keys) is not None:
            return self
        return _sum_neighbours(keys, self.counts, sort_order(keys))


def grown_table(known: KeyTable, found: KeyTable) -> KeyTable:
    """Return a table with the keys of both tables. A key in `known` keeps its spelling."""
    new = take_keys(found.keys, np.flatnonzero(known.find(found.keys) < 0))
    if not len(new[0]):
        return known
    both = [KeyCounts(keys, np.zeros(len(keys[0]), np.int64)) for keys in (known.keys, new)]
    return KeyTable(KeyCounts.merge(both).in_order().keys)


class _WordCounts(KeyCounts):
    """Counts of keys that are packed into 64-bit words.

    The keys stay in the order of their hashes, which the next merge relies on.
    """

    def __init__(self, words: Array, counts: Array, packing: Packing) -> None:
        self.words, self.counts, self.packing = words, counts, packing

    @property
    def keys(self) -> Keys:
        return self.packing.unpack(self.words)

    @property
    def nbytes(self) -> int:
        return int(self.words.nbytes + self.counts.nbytes)

    def _keys_in(self, window: slice) -> Keys:
        return self.packing.unpack(self.words[window])

    def _take(self, rows: Array) -> KeyCounts:
        return _WordCounts(self.words.take(rows, axis=0), self.counts[rows], self.packing)


def _ascending_integers(keys: Keys) -> Array | None:
    """Return the keys as a NumPy array if they are strictly ascending integers, else None."""
    integers = plain_integers(keys)
    return integers if integers is not None and (integers[1:] > integers[:-1]).all() else None


def _merge_integers(runs: list[Array], counts: list[Array]) -> KeyCounts:
    """Merge sorted integer keys one range at a time, to use little more memory than the result."""
    marks = np.sort(np.concatenate([run[::_MARK_EVERY] for run in runs]))
    edges = marks[:: _MERGED_AT_ONCE // _MARK_EVERY][1:]
    cuts = np.array([[0, *run.searchsorted(edges), len(run)] for run in runs]).T.tolist()
    # Allocate for the worst case. Pages that are never written take no memory.
    keys, sums = (np.empty(sum(map(len, runs)), np.int64) for _ in range(2))
    filled = 0
    for starts, stops in itertools.pairwise(cuts):
        values, weights = (
            np.concatenate([a[i:j] for a, i, j in zip(arrays, starts, stops, strict=True)])
            for arrays in (runs, counts)
        )
        if len(values):
            # The stable sort is fast on input that consists of sorted runs.
            order = values.argsort(kind="stable")
            values = values.take(order)
            firsts = run_starts(values)
            keys[filled : filled + len(firsts)] = values.take(firsts)
            sums[filled : filled + len(firsts)] = _run_sums(weights, order, firsts)
            filled += len(firsts)
    keys.resize(filled, refcheck=False)
    sums.resize(filled, refcheck=False)
    return KeyCounts([pa.array(keys)], sums)


def _merge_words(parts: Sequence[_WordCounts]) -> _WordCounts:
    """Merge packed keys one range of hashes at a time, so that each sort stays small."""
    bits = (sum(map(len, parts)) // (4 * WINDOW_ROWS)).bit_length()
    edges = np.array([at << (64 - bits) for at in range(1, 2**bits)], np.uint64)
    ranges = []
    for part in parts:
        hashes = _hash_words(part.words)
        # A part is sorted only by the high bits of its hashes. That is enough for this search,
        # because the low bits of the edges are zero.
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
    return _WordCounts(words, counts, parts[0].packing)


def _sum_words(words: Array, hashes: Array, counts: Array | None) -> tuple[Array, Array]:
    """Combine equal rows of words, and return them in hash order with their total counts."""
    order = hash_order(hashes)
    distinct, starts = [words.take(order[:1], axis=0)], [np.zeros(1, np.intp)]
    for start in range(1, len(order), _COMPARED_AT_ONCE):
        rows = words.take(order[start - 1 : start + _COMPARED_AT_ONCE], axis=0)
        firsts = np.flatnonzero(functools.reduce(np.logical_or, (rows[1:] != rows[:-1]).T))
        distinct.append(rows[1:].take(firsts, axis=0))
        starts.append(firsts + start)
    return np.concatenate(distinct), _run_sums(counts, order, np.concatenate(starts))


def _hash_words(words: Array) -> Array:
    """Hash each row of words. This quick hash only orders keys, and is never stored in a plan."""
    hashes = np.zeros(len(words), np.uint64)
    for start in range(0, len(words), WINDOW_ROWS):
        window = hashes[start : start + WINDOW_ROWS]
        for column in words[start : start + WINDOW_ROWS].T:
            window ^= window >> np.uint64(32)
            window ^= column
            window *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _sum_neighbours(keys: Keys, counts: Array | None, order: Array) -> KeyCounts:
    """Put the keys in `order`, and add up the counts of equal keys that are then adjacent."""
    if not len(order):
        return KeyCounts(keys, np.zeros(0, np.int64))
    ordered = take_keys(keys, order)
    repeats = equal_rows([column[1:] for column in ordered], [column[:-1] for column in ordered])
    starts = np.flatnonzero(np.append(True, ~repeats))
    return KeyCounts(take_keys(ordered, starts), _run_sums(counts, order, starts))


def _run_sums(counts: Array | None, order: Array, starts: Array) -> Array:
    """Sum ``counts[order]`` over the runs that begin at `starts`. None counts each entry once."""
    ends = np.append(starts[1:], len(order))
    return np.diff(ends if counts is None else counts.take(order).cumsum()[ends - 1], prepend=0)
