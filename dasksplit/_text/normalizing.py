"""Bring texts into the form in which they are compared, and digest them.

`docs/formats.md` defines both steps. They must never change, because saved plans hold the digests.
"""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Hashable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.text_words import padded_bytes

_WINDOW_BYTES, _WINDOW_ROWS = 2**20, 2**12
# NFKC turns all other white space outside ASCII into a plain space.
_OTHER_SPACES = re.compile("[\x85\u1680\u2028\u2029]")


def read_texts(block: Block, column: Hashable) -> pa.Array:
    """Return a column of text as it is stored, or raise if it holds anything else."""
    (values,) = block.keys([column])
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.large_string())
    if not pa.types.is_large_string(values.type):
        raise SplitError(
            f"Column {column!r} holds {str(values.type).removeprefix('large_')} values, not text. "
            "Name a column of text, or pass this one as groups (--groups)."
        )
    return values


def normalized_windows(texts: pa.Array) -> Iterator[pa.Array]:
    """Yield the texts in normal form, in runs that fit the CPU cache. A null becomes empty."""
    ends = np.cumsum(np.asarray(pc.binary_length(texts).fill_null(0)))
    start = 0
    while start < len(texts):
        fitting = int(ends.searchsorted(ends[start] + _WINDOW_BYTES, "right"))
        stop = min(fitting, start + _WINDOW_ROWS)
        yield _normalized(texts[start:stop].fill_null(""))
        start = stop


def _normalized(texts: pa.Array) -> pa.Array:
    """Apply NFKC and case folding, trim the ends, and make each run of white space one space."""
    is_other = pc.invert(pc.string_is_ascii(texts))
    if is_other.true_count:  # Arrow has no case folding.
        folded = [
            _OTHER_SPACES.sub(" ", unicodedata.normalize("NFKC", text).casefold())
            for text in texts.filter(is_other).to_pylist()
        ]
        texts = pc.replace_with_mask(texts, is_other, pa.array(folded, texts.type))
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pc.ascii_lower(texts)))
    return pc.binary_join(words, pa.scalar(" ", texts.type))


def digests_of(normalized: pa.Array) -> Array:
    """Return the first 128 bits of each text's SHA-256, as two words. An empty text gets zeros."""
    data, starts, lengths = padded_bytes(normalized, 0)
    view, bounds = data.data, [*starts.tolist(), len(data)]
    hashes = b"".join(hashlib.sha256(view[a:b]).digest() for a, b in pairwise(bounds))
    digests = np.frombuffer(hashes, np.uint64).reshape(-1, 4)[:, :2].copy()
    digests[lengths == 0] = 0
    return digests


def as_keys(digests: Array) -> pa.Array:
    """Turn pairs of words into keys of 16 bytes. A pair of zeros becomes null."""
    data = pa.py_buffer(np.ascontiguousarray(digests))
    keys = pa.Array.from_buffers(pa.binary(16), len(digests), [None, data]).cast(pa.large_binary())
    is_null = ~digests.any(axis=1)
    return pc.if_else(is_null, None, keys) if is_null.any() else keys


def as_digests(keys: pa.Array) -> Array:
    """Undo `as_keys`."""
    return padded_bytes(keys.fill_null(bytes(16)), 0)[0].view(np.uint64).reshape(-1, 2)
