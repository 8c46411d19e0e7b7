"""Aggregations that grow with the number of keys, and so may have to be spread by key."""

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
    """How much a part holds."""

    keys: int
    key_bytes: int
    bytes: int  # With the counts, and a key once for each of its classes.


class KeyedAggregation(PooledAggregation[Part, Summary]):
    """An aggregation whose parts can be cut by the high bits of their keys' hashes."""

    @abstractmethod
    def size(self, part: Part) -> int:
        """Return a part's bytes, quickly."""

    @abstractmethod
    def extent(self, part: Part) -> Extent:
        """Measure a part."""

    @abstractmethod
    def cut(self, part: Part, bits: int, buckets: int) -> list[Part]:
        """Return the first few of a part's ``2**bits`` buckets."""

    @abstractmethod
    def packed(self, part: Part) -> Part:
        """Return a part in its smallest form, to be held or sent."""

    @abstractmethod
    def refuse_extent(self, estimate: Extent) -> None:
        """Refuse a total that is surely past a limit."""


class KeySample(NamedTuple):
    """The first of ``2**bits`` buckets of a part. With no bits, that is all of it."""

    part: Any
    bits: int


@dataclass(frozen=True)
class Bounded(PooledAggregation[KeySample, KeySample]):
    """Computes an aggregation while its parts fit, and after that only a sample of its keys."""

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
            # A sample tells whether the total would fit, without the memory that it would take.
            sample = self.merge([self._thinned(part, bits + _BITS_AT_A_TIME) for part in parts])
            if not self.fits(self.whole.size(sample.part) << sample.bits - bits):
                return sample
        return self._shrunk(KeySample(self.whole.merge([part.part for part in parts]), bits))

    def finish(self, total: KeySample) -> KeySample:
        return total

    def estimate(self, total: KeySample) -> Extent:
        """Scale a sample up to the whole."""
        return Extent(*(amount << total.bits for amount in self.whole.extent(total.part)))

    def _thinned(self, sample: KeySample, bits: int) -> KeySample:
        if sample.bits == bits:
            return sample
        return KeySample(self.whole.cut(sample.part, bits, 1)[0], bits)

    def _shrunk(self, sample: KeySample) -> KeySample:
        while not self.fits(self.whole.size(sample.part)):
            sample = self._thinned(sample, sample.bits + _BITS_AT_A_TIME)
        return sample
