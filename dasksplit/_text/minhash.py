"""Sketch the shingles of a text with MinHash, to find and verify the texts that are similar to it.

Each shingle falls into one of 256 bins by its hash, and a bin keeps its lowest hash. This is
one-permutation hashing. Among the bins that either of two texts fills, the share in which they
agree estimates their Jaccard similarity.

A band joins a few of these minima into one key. Texts that share a key are candidates. Where a
short text leaves a band's bin empty, the first filled bin in a fixed random order stands in for it
(densification).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._columns.hashing import mix, random_words
from dasksplit._text.shingles import shingles_of

_BINS = 256
_SHINGLE_WORDS = 5
_EMPTY = np.uint32(2**32 - 1)
_MOST_BANDS, _WIDEST_BAND = 24, 16
_MISSED = 0.002  # The chance that a pair at the threshold shares no band.
_DEVIATIONS = 3.2  # A pair is accepted this many standard errors below the threshold.


@dataclass(frozen=True)
class MinHash:
    """The bands and the verification for one threshold of similarity."""

    threshold: float

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of bands, and the minima in each. Wider bands give fewer false candidates."""
        shapes = ((self._bands_needed(width), width) for width in range(_WIDEST_BAND, 0, -1))
        return next((n, width) for n, width in shapes if n <= min(_MOST_BANDS, _BINS // width))

    def _bands_needed(self, width: int) -> int:
        differs = max(1 - self.threshold**width, _MISSED)
        return math.ceil(math.log(_MISSED) / math.log(differs))

    def sign(self, normalized: pa.Array) -> tuple[Array, Array]:
        """Return each text's sketch, as a row of words, and its band keys.

        A sketch has a byte for each bin, which is 0 for an empty bin.
        """
        hashes, owners = shingles_of(normalized, _SHINGLE_WORDS)
        lowest = np.full((len(normalized), _BINS), _EMPTY)
        cells = owners * _BINS + (hashes >> np.uint64(56)).view(np.int64)
        np.minimum.at(lowest.ravel(), cells, hashes.astype(np.uint32))
        is_filled = lowest != _EMPTY
        sketches = np.maximum(lowest.astype(np.uint8), 1) * is_filled

        count = math.prod(self.shape)
        orders, weights = _bin_orders(count)
        # A bin of rank k weighs 4**-k, so the exponent of the sum gives the first filled rank.
        ranks = (1 - np.frexp(is_filled.astype(np.float64) @ weights)[1]) >> 1
        minima = np.take_along_axis(lowest, orders[np.arange(count), ranks], axis=1)
        terms = (minima * random_words(count, 0)).reshape(len(lowest), *self.shape)
        return sketches.view(np.uint64), mix(terms.sum(axis=2))

    def are_similar(self, first: Array, second: Array) -> Array:
        """Tell for each pair of sketches whether their texts are similar enough."""
        a, b = first.view(np.uint8), second.view(np.uint8)
        agreeing = np.count_nonzero((a == b) & (a != 0), axis=1)
        error = math.sqrt(self.threshold * (1 - self.threshold) / _BINS)
        least = (self.threshold - _DEVIATIONS * error) * np.count_nonzero(a | b, axis=1)
        return np.asarray(agreeing >= least)


@cache
def _bin_orders(count: int) -> tuple[Array, Array]:
    """Return `count` orders of the bins, and the weight of each bin in each of them.

    The i-th order starts with bin i, so that the bands of a long text share no bin.
    """
    draws = random_words(_BINS, np.arange(count)[:, None])
    np.fill_diagonal(draws, 0)
    orders = draws.argsort(axis=1)
    return orders, np.ldexp(1.0, -2 * orders.argsort(axis=1).T.astype(np.int32))
