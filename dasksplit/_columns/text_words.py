"""Pack short text into rows of 64-bit words, which NumPy handles far faster than strings."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array

_LONGEST = 79  # The longest text that is packed, in bytes. A SHA-256 in hexadecimal fits.
_TAG = re.compile(rb".*[-_:/#. ]")
_SAMPLED = 16
WINDOW_ROWS = 2**14  # Rows of words handled at once, so that they stay in the cache.


def padded_bytes(column: pa.Array, padding: int) -> tuple[Array, Array, Array]:
    """Return a text column's bytes plus `padding` zeros, and each value's start and length."""
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, 8 * column.offset)
    size = int(offsets[-1] - offsets[0])
    padded = np.zeros(size + padding, np.uint8)
    if size:
        padded[:size] = np.frombuffer(data, np.uint8, size, int(offsets[0]))
    return padded, offsets[:-1] - offsets[0], np.diff(offsets)


def is_plain_text(keys: list[pa.Array]) -> bool:
    """Tell whether the keys are one non-empty column of text or bytes without nulls."""
    is_text = keys[0].type in (pa.large_string(), pa.large_binary())
    return len(keys) == 1 and is_text and len(keys[0]) > 0 and not keys[0].null_count


def _common_prefix(column: pa.Array) -> bytes:
    ends = pc.min_max(column.cast(pa.large_binary())).as_py()
    agree = [a == b for a, b in zip(ends["min"], ends["max"], strict=False)]
    return bytes(ends["min"][: [*agree, False].index(False)])


def shared_tag(column: pa.Array) -> bytes:
    """Return the tag that all values start with, such as "user-", or else no bytes.

    A tag ends in punctuation, so that the blocks of a sorted column have the same one.
    """
    some = column.take(np.linspace(0, len(column) - 1, _SAMPLED).astype(np.int64))
    found = _TAG.match(_common_prefix(some))
    is_shared = found and not pc.starts_with(column, found[0]).false_count
    return bytes(found[0]) if found and is_shared else b""


def as_words(column: pa.Array, skipped: int) -> Array | None:
    """Pack each value, without its first bytes, into a row of words. Return None if one is long.

    A row holds the value's bytes, then zeros, and the value's length in its last byte.
    """
    shortest, longest = (n - skipped for n in pc.min_max(pc.binary_length(column)).as_py().values())
    if longest > _LONGEST:
        return None
    width = 8 if longest < 8 else longest // 16 * 16 + 16  # NumPy has fast copies for 8, 16, 32.
    masks = (np.tri(longest + 1, width, -1, np.uint8) * np.uint8(255)).view(np.uint64)
    same_masks = np.tile(masks[-1], (min(len(column), WINDOW_ROWS), 1))
    words = np.empty((len(column), width // 8), np.uint64)
    for start in range(0, len(column), WINDOW_ROWS):
        padded, starts, lengths = padded_bytes(column[start : start + WINDOW_ROWS], width)
        # This view has a window starting at every byte, so each value is copied in one move.
        size = len(padded) - width - skipped + 1
        windows: Array = np.ndarray((size,), f"V{width}", padded, skipped, strides=(1,))
        rows = words[start : start + len(starts)]
        if shortest == longest:
            rows.view(windows.dtype)[:, 0] = windows[:: longest + skipped or 1][: len(rows)]
            rows &= same_masks[: len(rows)]
        else:
            rows.view(windows.dtype)[:, 0] = windows[starts]
            rows &= masks.take(lengths - skipped, axis=0)
        rows.view(np.uint8)[:, -1] = lengths - skipped
    return words


def from_words(words: Array, kind: pa.DataType, tag: bytes) -> pa.Array:
    """Undo `as_words`, and put the skipped bytes back."""
    rows = words.view(np.uint8)
    lengths = rows[:, -1]
    data = rows[np.arange(rows.shape[1], dtype=np.uint8) < lengths[:, None]]
    buffers = [None, *map(pa.py_buffer, (np.append(0, lengths.cumsum(dtype=np.int64)), data))]
    values = pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
    if tag:
        start, nothing = (pa.scalar(each, values.type) for each in (tag, b""))
        values = pc.binary_join_element_wise(start, values, nothing)
    return values.view(kind)


def text_order(column: pa.Array) -> Array:
    """Return the positions that sort a text column.

    The eight bytes after the values' common prefix are sorted as one integer, which is fast. Only
    the values that tie on those bytes are then sorted as text.
    """
    common = len(_common_prefix(column))
    padded, starts, lengths = padded_bytes(column, 8)
    leading = np.ndarray((len(padded) - 7,), ">u8", padded, strides=(1,))[starts + common]
    high_bytes = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
    leading = leading & high_bytes[np.minimum(lengths - common, 8)]

    order = np.argsort(leading)
    same = np.diff(leading[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[tied] = order[tied][pc.sort_indices(column.take(order[tied]))]
    return order
