"""Compute the stable 64-bit hash of keys.

`docs/formats.md` defines the hash. It must never change, because the folds of saved plans depend on
it.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._columns.text_words import padded_bytes

_GOLDEN = 0x9E3779B97F4A7C15
_NULL, _INTEGER, _FLOAT, _TEXT, _TIME = (np.uint64(kind * _GOLDEN % 2**64) for kind in range(1, 6))
LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ROWS_IN_CACHE = 2**16


def mix(words: Array) -> Array:
    """Scramble 64-bit words in place, with the finalizer of SplitMix64."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def random_words(count: int, *seeds: int | Array) -> Array:
    """Return `count` pseudo-random 64-bit words that depend only on the seeds.

    If a seed is a column of numbers, the result has a row of words for each of them.
    """
    state = np.zeros(1, np.uint64)
    for seed in seeds:
        state = mix((state + _INTEGER) ^ np.asarray(seed, np.uint64))
    return mix((state + _INTEGER) ^ np.arange(count, dtype=np.uint64))


def hash_rows(columns: Sequence[pa.Array], salt: int = 0) -> Array:
    """Hash each row of canonical key columns."""
    hashes = np.full(len(columns[0]), mix(np.array([salt % 2**64], np.uint64))[0])
    for start in range(0, len(hashes), _ROWS_IN_CACHE):
        window = slice(start, start + _ROWS_IN_CACHE)
        for column in columns:
            hashes[window] = _absorb(hashes[window], column[window])
    return hashes


def hash_order(hashes: Array) -> Array:
    """Return an order of the rows that puts equal hashes together. This overwrites `hashes`.

    It is several times faster than sorting the keys by value. Each row's position replaces the low
    bits of its hash, so that a plain sort gives the order. Different keys whose shortened hashes
    collide may interleave. Such a key is then listed twice until a later merge combines the
    entries.
    """
    number_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    hashes &= ~number_bits
    hashes |= np.arange(len(hashes), dtype=np.uint64)
    hashes.sort()
    hashes &= number_bits
    return hashes.view(np.int64)


def fingerprint(column: pa.Array, first_row: int) -> int:
    """Return a checksum of a column's values and their order.

    `first_row` is the position of the first value in its partition. The checksums of consecutive
    slices add up, modulo 2**64, to the checksum of the whole column.
    """
    weights = np.arange(2 * first_row + 1, 2 * (first_row + len(column)), 2, dtype=np.uint64)
    return int(np.dot(hash_rows([column]), weights))


def _step(state: Array, kind: np.uint64, words: Array | np.uint64) -> Array:
    """Mix one word into each row's hash state. `kind` tags the type of the value."""
    result = state + kind
    result ^= words
    return mix(result)


def _absorb(state: Array, column: pa.Array) -> Array:
    """Mix each value of a column into the hash state of its row."""
    kind = column.type
    if column.null_count:
        result = _step(state, _NULL, np.uint64(0))
        if column.null_count < len(column):
            valid = column.is_valid().to_numpy(zero_copy_only=False)
            result[valid] = _absorb(state[valid], column.drop_null())
        return result
    if pa.types.is_integer(kind):
        return _step(state, _INTEGER, column.to_numpy().view(np.uint64))
    if pa.types.is_boolean(kind):
        return _absorb(state, column.cast(pa.int64()))
    if pa.types.is_floating(kind):
        return _absorb_floats(state, column.to_numpy())
    if pa.types.is_decimal(kind):
        return _absorb_decimals(state, column)
    if pa.types.is_temporal(kind):
        return _absorb_times(state, column)
    return _absorb_bytes(state, column)


def _absorb_floats(state: Array, values: Array) -> Array:
    """Hash a whole number like the equal integer, and any other float by its bits."""
    result = _step(state, _FLOAT, values.view(np.uint64))
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    result[whole] = _step(state[whole], _INTEGER, values[whole].astype(np.int64).view(np.uint64))
    return result


def _absorb_decimals(state: Array, column: pa.Array) -> Array:
    """Hash a whole number like the equal integer, and any other decimal as its digits."""
    encoded = column.dictionary_encode()
    values: list[Decimal] = encoded.dictionary.to_pylist()
    whole = [value == int(value) and -(2**63) <= value < 2**63 for value in values]
    integers = pa.array([int(v) if ok else 0 for v, ok in zip(values, whole, strict=True)])
    digits = [f"{value:f}" for value in values]
    texts = pa.array(
        [d.rstrip("0").rstrip(".") if "." in d else d for d in digits], pa.large_utf8()
    )
    return np.where(
        np.array(whole)[encoded.indices.to_numpy()],
        _absorb(state, integers.take(encoded.indices)),
        _absorb(state, texts.take(encoded.indices)),
    )


def _absorb_times(state: Array, column: pa.Array) -> Array:
    """Hash times as seconds and nanoseconds, so that the stored unit does not matter."""
    ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    values = pc.cast(ticks, pa.int64()).to_numpy()
    if pa.types.is_date(column.type):
        seconds, nanoseconds = values * 86_400, np.zeros_like(values)
    else:
        rate = _TICKS_PER_SECOND[column.type.unit]
        seconds = values // rate
        nanoseconds = (values - seconds * rate) * (10**9 // rate)
    return _step(_step(state, _TIME, seconds.view(np.uint64)), _TIME, nanoseconds.view(np.uint64))


def _absorb_bytes(state: Array, column: pa.Array) -> Array:
    """Hash text or bytes: first the length, and then the content, eight bytes at a time."""
    padded, cursor, left = padded_bytes(column, 8)
    size = len(padded) - 8
    # This view has a word starting at every byte, so a value can be read from any offset.
    word_at: Array = np.ndarray((size + 1,), "<u8", padded, strides=(1,))

    result = _step(state, _TEXT, left.view(np.uint64))
    width = int(left[0])
    if (left == width).all():
        for at in range(0, width, 8):
            words = word_at[at:size:width] & LOW_BYTES[min(width - at, 8)]
            result = _step(result, _TEXT, words)
        return result

    rows = np.arange(len(column))
    while True:
        unfinished = left > 0
        if not unfinished.all():
            rows, cursor, left = rows[unfinished], cursor[unfinished], left[unfinished]
        if not len(rows):
            return result
        words = word_at[cursor] & LOW_BYTES[np.minimum(left, 8)]
        result[rows] = _step(result[rows], _TEXT, words)
        cursor, left = cursor + 8, left - 8
