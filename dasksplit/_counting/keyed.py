"""Support aggregations whose size grows with the number of distinct keys.

Such a result may be too large to merge in one task. It can then be cut into buckets by the hash of
the key, and each bucket merged separately.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dasksplit._columns.blocks import Block
from dasksplit._counting.aggregation import Part, Summary
from dasksplit._counting.pooled import PooledAggregation

_BITS_AT_A_TIME = 4


class Extent(NamedTuple):
    """The size of a partial result: its distinct keys, their bytes, and its bytes in total."""

    keys: int
    key_bytes: int
    bytes: int  # Includes the counts, and one copy of a key for each class that it occurs in.


class KeyedAggregation(PooledAggregation[Part, Summary]):
    """An aggregation whose parts can be cut by the high bits of their keys' hashes."""

    def expected_extent(self) -> Extent | None:
        """Return the size of the complete result, if an earlier pass has shown it."""
        return None

    @abstractmethod
    def size(self, part: Part) -> int:
        """Return the size of a part in bytes. This must be fast."""

    @abstractmethod
    def extent(self, part: Part) -> Extent:
        """Measure a part in full, which may be slower than `size`."""

    @abstractmethod
    def cut(self, part: Part, bits: int, buckets: int) -> list[Part]:
        """Cut a part into ``2**bits`` buckets by hash, and return the first `buckets` of them."""

    @abstractmethod
    def packed(self, part: Part) -> Part:
        """Return a part in its most compact form, for storing or sending it."""

    @abstractmethod
    def for_merging(self) -> KeyedAggregation[Part, Summary]:
        """Return a copy that can only merge and pack, and is small enough to go with each task."""

    @abstractmethod
    def refuse_extent(self, estimate: Extent) -> None:
        """Raise an error if the estimated total is clearly above a limit."""


class KeySample(NamedTuple):
    """A sample of a part's keys: the first of its ``2**bits`` hash buckets.

    If `bits` is 0, the sample is the whole part.
    """

    part: Any
    bits: int


@dataclass(frozen=True)
class Bounded(PooledAggregation[KeySample, KeySample]):
    """Runs an aggregation within a memory limit.

    While the parts fit, the result is complete. Once they do not, only a sample of the keys is
    kept, from which `estimate` gives the size of the complete result.
    """

    whole: KeyedAggregation[Any, Any]
    fits: Callable[[int], bool]

    def reads(self) -> list[Hashable]:
        return self.whole.reads()

    def start(self) -> KeySample:
        return KeySample(self.whole.start(), 0)

    def step(self, part: KeySample, block: Block) -> KeySample:
        if not part.bits:
            return self._shrunk(KeySample(self.whole.step(part.part, block), 0))
        return self.merge([part, KeySample(self.whole.step(self.whole.start(), block), 0)])

    def merge(self, parts: Sequence[KeySample]) -> KeySample:
        bits = max(part.bits for part in parts)
        parts = [self._thinned(part, bits) for part in parts]
        if not self.fits(sum(self.whole.size(part.part) for part in parts) // 2):
            # Merge a sample first. It shows whether the full merge would fit, in far less memory.
            sample = self.merge([self._thinned(part, bits + _BITS_AT_A_TIME) for part in parts])
            if not self.fits(self.whole.size(sample.part) << sample.bits - bits):
                return sample
        return self._shrunk(KeySample(self.whole.merge([part.part for part in parts]), bits))

    def finish(self, total: KeySample) -> KeySample:
        return total

    def estimate(self, total: KeySample) -> Extent:
        """Estimate the size of the complete result by scaling up the sample."""
        return Extent(*(amount << total.bits for amount in self.whole.extent(total.part)))

    def _thinned(self, sample: KeySample, bits: int) -> KeySample:
        """Reduce a sample to the first of ``2**bits`` buckets."""
        if sample.bits == bits:
            return sample
        return KeySample(self.whole.cut(sample.part, bits, 1)[0], bits)

    def _shrunk(self, sample: KeySample) -> KeySample:
        """Thin a sample until it fits."""
        while not self.fits(self.whole.size(sample.part)):
            sample = self._thinned(sample, sample.bits + _BITS_AT_A_TIME)
        return sample
