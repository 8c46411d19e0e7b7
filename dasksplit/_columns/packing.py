"""Pack keys of several integers, or of one short text, into rows of 64-bit words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._columns.canonical import Keys, plain_integers
from dasksplit._columns.text_words import (
    as_words,
    from_words,
    is_plain_text,
    padded_bytes,
    shared_tag,
)

_DIGEST = pa.binary(16)  # The keys of `text`, and UUIDs as bytes.


@dataclass(frozen=True)
class Packing:
    """How keys were packed. Under equal packings, equal keys have equal words."""

    kind: pa.DataType
    width: int  # The number of words in a row.
    tag: bytes = b""  # The start that all texts share, which the words leave out.

    def unpack(self, words: Array) -> Keys:
        """Return the keys that rows of words stand for."""
        if self.kind == pa.int64():
            return [pa.array(column.view(np.int64)) for column in words.T]
        if self.kind == _DIGEST:
            buffers = [None, pa.py_buffer(np.ascontiguousarray(words))]
            return [pa.Array.from_buffers(_DIGEST, len(words), buffers).cast(pa.large_binary())]
        return [from_words(words, self.kind, self.tag)]


def pack(keys: Keys) -> tuple[Array, Packing] | None:
    """Return a row of words for each key, or None if the keys cannot be packed."""
    if is_plain_text(keys):
        if _are_digests(keys[0]):  # A byte for their length would double their width.
            return padded_bytes(keys[0], 0)[0].view(np.uint64).reshape(-1, 2), Packing(_DIGEST, 2)
        tag = shared_tag(keys[0])
        words = as_words(keys[0], len(tag))
        return None if words is None else (words, Packing(keys[0].type, words.shape[1], tag))
    if len(keys[0]) and all(plain_integers([column]) is not None for column in keys):
        return np.column_stack(keys).view(np.uint64), Packing(pa.int64(), len(keys))
    return None


def _are_digests(column: pa.Array) -> bool:
    if column.type != pa.large_binary():
        return False
    return set(pc.min_max(pc.binary_length(column)).as_py().values()) == {_DIGEST.byte_width}
