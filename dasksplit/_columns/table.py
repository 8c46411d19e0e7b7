"""Store the distinct keys of a plan in sorted order, and look up the keys of rows in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, code_type
from dasksplit._columns.canonical import Keys, equal_rows, factorize, plain_integers, take_keys
from dasksplit._columns.hashing import hash_order, hash_rows, random_words
from dasksplit._columns.whole_numbers import without_point_zero

_SALTS = 8
# Larger tables use a binary search. A hash table is faster, but takes several times the memory of
# the keys.
_MOST_HASHED = 3 * 2**20
_FOUND_AT_ONCE = 2**17  # Larger temporary arrays would be fresh memory, which is slow to get.


@dataclass(eq=False)
class KeyTable:
    """Distinct keys in ascending order. A key's position is its number."""

    keys: Keys

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyTable, (self.keys,)  # Indexes are quicker to rebuild than to send.

    def __len__(self) -> int:
        return len(self.keys[0])

    def find(self, keys: Keys) -> Array:
        """Return the number of each key, or -1 if the key is not in the table.

        In text columns, "7" and "7.0" match each other if there is no exact match.
        """
        numbers = self._find_exactly(keys)
        is_text = any(pa.types.is_large_string(column.type) for column in keys)
        if is_text and len(missed := np.flatnonzero(numbers < 0)):
            table, places = self._respelled or (self, None)
            found = table._find_exactly(list(map(without_point_zero, take_keys(keys, missed))))
            numbers[missed] = found if places is None else np.where(found < 0, -1, places[found])
        return numbers

    def without_twins(self) -> KeyTable:
        """Return a table that keeps only the first spelling of keys such as "7" and "7.0"."""
        if self._respelled is None or len(self._respelled[1]) == len(self):
            return self
        return KeyTable(take_keys(self.keys, self._respelled[1]))

    @cached_property
    def _respelled(self) -> tuple[KeyTable, Array] | None:
        """A table in which "7.0" is spelled "7", and the first number here of each of its keys.

        It is None if no key has to be respelled.
        """
        plain = list(map(without_point_zero, self.keys))
        if all(new is old for new, old in zip(plain, self.keys, strict=True)):
            return None
        codes, distinct = factorize(plain)
        return KeyTable(distinct), np.unique(codes, return_index=True)[1]

    def _find_exactly(self, keys: Keys) -> Array:
        integers = plain_integers(keys)
        if integers is not None and plain_integers(self.keys) is not None:
            return self._by_value.find(integers.view(np.uint64))
        index, salt = self._by_hash
        numbers = index.find(hash_rows(keys, salt))
        # Different keys can share a hash, so confirm each match by comparing the values.
        matches = equal_rows(keys, take_keys(self.keys, np.maximum(numbers, 0)))
        return np.where(matches, numbers, -1)

    @cached_property
    def _by_value(self) -> _WordIndex | _SortedIndex:
        """The index for a key that is a single integer, which needs no hashing."""
        if len(self) > _MOST_HASHED:
            return _SortedIndex(np.asarray(self.keys[0]))
        return _WordIndex(np.asarray(self.keys[0]).view(np.uint64))

    @cached_property
    def _by_hash(self) -> tuple[_WordIndex | _SortedIndex, int]:
        """An index of the keys' hashes, and a salt under which no two of them collide."""
        for salt in range(_SALTS):
            hashes = hash_rows(self.keys, salt)
            index = _SortedIndex.of(hashes) if len(self) > _MOST_HASHED else _WordIndex(hashes)
            if index.unique:
                return index, salt
        raise ValueError("A key table must not hold a key twice.")


@dataclass(eq=False)
class _SortedIndex:
    """Finds 64-bit words by binary search.

    `words` is sorted, and `numbers` has the key number of each word. If `numbers` is None, a word's
    position is its number.
    """

    words: Array
    numbers: Array | None = None

    @staticmethod
    def of(words: Array) -> _SortedIndex:
        numbers = words.argsort().astype(code_type(len(words)))
        words.sort()
        return _SortedIndex(words, numbers)

    @property
    def unique(self) -> bool:
        return bool((self.words[1:] != self.words[:-1]).all())

    def find(self, words: Array) -> Array:
        words = words.view(self.words.dtype)
        # Searching in ascending order is faster, since most of each search path is in the cache.
        order = _rough_order(words)
        wanted = words.take(order)
        places = np.minimum(self.words.searchsorted(wanted), len(self.words) - 1)
        found = places if self.numbers is None else self.numbers.take(places)
        numbers = np.empty(len(words), np.intp)
        numbers[order] = np.where(self.words.take(places) == wanted, found, -1)
        return numbers


def _rough_order(words: Array) -> Array:
    """Return an order that roughly sorts the words. It is several times faster than `argsort`."""
    if not len(words):
        return np.zeros(0, np.int64)
    offsets = (words - words.min()).view(np.uint64)
    offsets <<= np.uint64(64 - max(int(offsets.max()).bit_length(), 1))
    return hash_order(offsets)


class _WordIndex:
    """A hash table of 64-bit words that NumPy probes for all rows at once.

    The table has several levels, and each slot holds one word. Words that collide with the word in
    their slot move on to the next, smaller level. `unique` is False if a word was given twice.
    """

    def __init__(self, words: Array) -> None:
        self._words = words
        self._levels: list[tuple[np.uint64, np.uint64, Array]] = []
        self.unique = True
        waiting: Array = np.arange(len(words), dtype=np.int32 if len(words) < 2**31 else np.int64)
        while len(waiting):
            bits = max((3 * len(waiting)).bit_length(), 10)
            multiplier = random_words(1, len(self._levels))[0] | np.uint64(1)
            level = multiplier, np.uint64(64 - bits), np.zeros(2**bits, waiting.dtype)
            slots = _slots(words[waiting], *level[:2])
            level[2][slots] = waiting
            winners = level[2][slots]
            lost = np.flatnonzero(winners != waiting)
            waiting = waiting[lost]
            self._levels.append(level)
            if (words[winners[lost]] == words[waiting]).any():
                self.unique = False
                return

    def find(self, words: Array) -> Array:
        numbers = np.empty(len(words), np.intp)
        for start in range(0, len(words), _FOUND_AT_ONCE):
            window = slice(start, start + _FOUND_AT_ONCE)
            numbers[window] = self._find(words[window], 0)
        return numbers

    def _find(self, words: Array, depth: int) -> Array:
        multiplier, shift, table = self._levels[depth]
        numbers = table.take(_slots(words, multiplier, shift)).astype(np.intp)
        missed = np.flatnonzero(self._words.take(numbers) != words)
        deeper = len(missed) and depth + 1 < len(self._levels)
        numbers[missed] = self._find(words[missed], depth + 1) if deeper else -1
        return numbers


def _slots(words: Array, multiplier: np.uint64, shift: np.uint64) -> Array:
    slots = words * multiplier
    slots >>= shift
    return slots.view(np.int64)
