"""Binners deal units into numbered bins, anew for each draw."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dasksplit._core.arrays import Array, code_type, rows_by_code, starts_of
from dasksplit._core.randomness import permute


class Binner(ABC):
    """Maps units to bins."""

    @abstractmethod
    def bins(self, units: Array, draw: int) -> Array:
        """Return each unit's bin in one draw."""


@dataclass(eq=False)
class TableBinner(Binner):
    """Looks the bin up."""

    table: Array  # Draws by units.

    def bins(self, units: Array, draw: int) -> Array:
        return np.asarray(self.table[draw].take(units))


@dataclass(eq=False)
class QuotaBinner(Binner):
    """Cuts each class into runs of given lengths; with a seed, after shuffling the class."""

    quotas: Array  # Draws by classes by bins.
    seed: int | None

    def bins(self, units: Array, draw: int) -> Array:
        quotas = self.quotas[draw]
        sizes = quotas.sum(axis=1)
        starts = starts_of(sizes)
        bins = np.empty(len(units), code_type(quotas.shape[1]))
        classes = [(0, slice(None))] if len(sizes) == 1 else rows_by_code(_run(starts[1:], units))
        for label, members in classes:
            ranks = units[members] - starts[label]
            if self.seed is not None:
                ranks = permute(ranks, int(sizes[label]), self.seed, draw, label)
            bins[members] = _run(quotas[label, :-1].cumsum(), ranks)
        return bins


@dataclass(eq=False)
class HashBinner(Binner):
    """Cuts the range of 64-bit hashes."""

    thresholds: Array  # The first hash of each bin but the first.

    def bins(self, units: Array, draw: int) -> Array:
        return _run(self.thresholds, units)


def _run(cuts: Array, values: Array) -> Array:
    """Count the cuts at or below each value."""
    if len(cuts) > 16:
        return cuts.searchsorted(values, side="right")
    # For a few cuts, comparing beats a binary search, whose branches are unpredictable.
    runs = np.zeros(len(values), np.int8)
    for cut in cuts:
        runs += values >= cut
    return runs
