"""Cut normalized texts into words, and hash each run of n words, which is called a shingle.

A word is a run of letters, digits and accents. In scripts that are written without spaces, each
character counts as a word. Everything works on the UTF-8 bytes of many texts at once.
"""

from __future__ import annotations

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, starts_of
from dasksplit._columns.hashing import LOW_BYTES, mix
from dasksplit._columns.text_words import padded_bytes

_SEPARATOR, _LETTER, _WHOLE_WORD = range(3)
# The code points of Thai, Lao and Tibetan; Burmese; Khmer; kana and Chinese characters.
_WITHOUT_SPACES = (
    *((0x0E00, 0x0FFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
    *((0x3005, 0x30FF), (0x31F0, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)),
)
_LONGEST_WORD = 2**10  # Bytes. The rest of a longer word, such as encoded data, is not hashed.
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 2**64)


class Shingles(NamedTuple):
    """The hash of each shingle, and the position of the text that it is from."""

    hashes: Array
    owners: Array


def shingles_of(normalized: pa.Array, length: int) -> Shingles:
    """Hash every run of `length` words. A text with fewer words is a single shingle."""
    words, counts = words_of(normalized)
    per_text = np.maximum(counts - length + 1, counts > 0)
    owners = np.arange(len(counts)).repeat(per_text)
    first = np.arange(len(owners)) + (starts_of(counts) - starts_of(per_text)).repeat(per_text)
    # A shingle's hash is a polynomial of its words, so it is a difference of two running sums.
    sums = np.zeros(len(words) + 1, np.uint64)
    np.cumsum(words * _powers(_BASE, len(words)), out=sums[1:])
    hashes = sums.take(first + np.minimum(counts, length).repeat(per_text))
    hashes -= sums.take(first)
    hashes *= _powers(_INVERSE, len(words)).take(first)
    return Shingles(mix(hashes), owners)


def _powers(base: int, count: int) -> Array:
    return np.full(count, base, np.uint64).cumprod()


def words_of(normalized: pa.Array) -> tuple[Array, Array]:
    """Return the hash of every word in order, and the number of words in each text."""
    padded, text_starts, _ = padded_bytes(normalized, 8)
    data = padded[:-7]  # One byte of padding ends the last word.
    # This view has eight bytes starting at every byte.
    eight_at: Array = np.ndarray((len(data),), "<u8", padded, strides=(1,))
    in_word = (data - np.uint8(ord("a")) < 26) | (data - np.uint8(ord("0")) < 10) | (data >= 0x80)
    breaks = [text_starts]
    if len(leads := np.flatnonzero(data >= 0xC0)):  # The first bytes of characters beyond ASCII.
        sizes = 2 + (data[leads] >= 0xE0) + (data[leads] >= 0xF0).astype(np.intp)
        distinct, codes = np.unique(eight_at[leads] & LOW_BYTES[sizes], return_inverse=True)
        kinds = np.array([_kind_of(each) for each in distinct.tolist()])[codes]
        for offset in range(4):
            in_word[leads[(kinds == _SEPARATOR) & (sizes > offset)] + offset] = False
        breaks += [leads[kinds == _WHOLE_WORD], (leads + sizes)[kinds == _WHOLE_WORD]]
    continues = np.zeros(len(data), bool)
    np.logical_and(in_word[1:], in_word[:-1], out=continues[1:])
    continues[np.concatenate(breaks)] = False
    starts = np.flatnonzero(in_word > continues)
    lengths = np.flatnonzero(in_word[:-1] > continues[1:]) + 1 - starts

    hashes = mix(eight_at[starts] & LOW_BYTES.take(np.minimum(lengths, 8)))
    longer, done = np.flatnonzero(lengths > 8), 8
    while len(longer) and done < _LONGEST_WORD:
        rest = eight_at[starts[longer] + done] & LOW_BYTES[np.minimum(lengths[longer] - done, 8)]
        hashes[longer] = mix(hashes[longer] ^ rest)
        done += 8
        longer = longer[lengths[longer] > done]
    return hashes, np.diff(starts.searchsorted(text_starts), append=len(starts))


@cache
def _kind_of(utf8: int) -> int:
    """Classify a character, given as its UTF-8 bytes in a little-endian integer."""
    character = utf8.to_bytes(4, "little").rstrip(b"\0").decode()
    if unicodedata.category(character)[0] not in "LMN":
        return _SEPARATOR
    has_no_spaces = any(first <= ord(character) <= last for first, last in _WITHOUT_SPACES)
    return _WHOLE_WORD if has_no_spaces else _LETTER
