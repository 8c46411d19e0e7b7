"""Dealers assign units to numbered piles.

A pile is a fold, a named part or a side of a split, depending on the scheme. A draw is one complete
assignment. For example, a repeated k-fold has one draw for each repeat.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dasksplit._base.arrays import Array, code_type, rows_by_code, starts_of
from dasksplit._rules.randomness import permute


class Dealer(ABC):
    """Maps units to piles."""

    @abstractmethod
    def deal(self, units: Array, draw: int) -> Array:
        """Return each unit's pile in one draw."""

    @property
    def pile_table(self) -> Array | None:
        """The pile of each unit in each draw, if the dealer stores them."""
        return None

    @property
    def time_bounds(self) -> tuple[Array, Array] | None:
        """The start and the end of each pile, if the piles are spans of time."""
        return None


@dataclass(eq=False)
class TableDealer(Dealer):
    """Looks up each unit's pile in a stored table."""

    table: Array  # Shape (draws, units).

    @property
    def pile_table(self) -> Array:
        return self.table

    def deal(self, units: Array, draw: int) -> Array:
        return np.asarray(self.table[draw].take(units))


@dataclass(eq=False)
class QuotaDealer(Dealer):
    """Cuts the rows of each class into consecutive piles of given sizes.

    The units are positions among the rows sorted by class. With a seed, each class is shuffled
    before it is cut.
    """

    quotas: Array  # The sizes, in the shape (draws, classes, piles).
    seed: int | None

    def deal(self, units: Array, draw: int) -> Array:
        quotas = self.quotas[draw]
        sizes = quotas.sum(axis=1)
        starts = starts_of(sizes)
        piles = np.empty(len(units), code_type(quotas.shape[1]))
        classes = (
            [(0, slice(None))] if len(sizes) == 1 else rows_by_code(cuts_reached(starts[1:], units))
        )
        for label, members in classes:
            ranks = units[members] - starts[label]
            if self.seed is not None:
                ranks = permute(ranks, int(sizes[label]), self.seed, draw, label)
            piles[members] = cuts_reached(quotas[label, :-1].cumsum(), ranks)
        return piles


@dataclass(eq=False)
class HashDealer(Dealer):
    """Gives each pile a consecutive range of the 64-bit hashes."""

    thresholds: Array  # The lowest hash of each pile, from the second pile on.

    def deal(self, units: Array, draw: int) -> Array:
        return cuts_reached(self.thresholds, units)


def cuts_reached(cuts: Array, values: Array) -> Array:
    """Count the cuts at or below each value."""
    if len(cuts) > 16:
        return cuts.searchsorted(values, side="right")
    # For a few cuts, comparing beats a binary search, whose branches are unpredictable.
    runs = np.zeros(len(values), np.int8)
    for cut in cuts:
        runs += values >= cut
    return runs
