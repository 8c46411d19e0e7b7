"""Pack short text into rows of 64-bit words, which NumPy handles far faster than strings."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array

_LONGEST = 79  # The longest text that is packed, in bytes. A SHA-256 in hexadecimal fits.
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


def as_words(column: pa.Array) -> Array | None:
    """Pack each value into a row of words, or return None if some value is too long.

    A row holds the value's bytes, then zeros, and the value's length in its last byte.
    """
    longest = pc.max(pc.binary_length(column)).as_py()
    if longest > _LONGEST:
        return None
    width = 8 if longest < 8 else longest // 16 * 16 + 16  # NumPy has fast copies for 8, 16, 32.
    kept = np.tri(longest + 1, width, -1, np.uint8) * np.uint8(255)
    words = np.empty((len(column), width // 8), np.uint64)
    for start in range(0, len(column), WINDOW_ROWS):
        padded, starts, lengths = padded_bytes(column[start : start + WINDOW_ROWS], width)
        # This view has a window starting at every byte, so each value is copied in one move.
        windows: Array = np.ndarray((len(padded) - width + 1,), f"V{width}", padded, strides=(1,))
        rows = words[start : start + len(starts)]
        masks = kept.view(np.uint64).take(lengths, axis=0)
        np.bitwise_and(windows[starts].view(np.uint64).reshape(rows.shape), masks, out=rows)
        rows.view(np.uint8)[:, -1] = lengths
    return words


def from_words(words: Array, kind: pa.DataType) -> pa.Array:
    """Undo `as_words`."""
    rows = words.view(np.uint8)
    lengths = rows[:, -1]
    data = rows[np.arange(rows.shape[1], dtype=np.uint8) < lengths[:, None]]
    offsets = np.append(0, lengths.cumsum(dtype=np.int64))
    return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def text_order(column: pa.Array) -> Array:
    """Return the positions that sort a text column.

    The eight bytes after the values' common prefix are sorted as one integer, which is fast. Only
    the values that tie on those bytes are then sorted as text.
    """
    ends = pc.min_max(column.cast(pa.large_binary())).as_py()
    agree = [a == b for a, b in zip(ends["min"], ends["max"], strict=False)]
    common = [*agree, False].index(False)
    padded, starts, lengths = padded_bytes(column, 8)
    leading = np.ndarray((len(padded) - 7,), ">u8", padded, strides=(1,))[starts + common]
    high_bytes = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
    leading = leading & high_bytes[np.minimum(lengths - common, 8)]

    order = np.argsort(leading)
    same = np.diff(leading[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[tied] = order[tied][pc.sort_indices(column.take(order[tied]))]
    return order
