"""Dealers assign units to numbered piles.

A pile is a fold, a named part or a side of a split, depending on the scheme. A draw is one complete
assignment. For example, a repeated k-fold has one draw for each repeat.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dasksplit._base.arrays import Array, code_type, starts_of
from dasksplit._rules.randomness import permute, permute_classes

_FEW_CUTS = 16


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
        n_classes, n_piles = quotas.shape
        if n_classes == 1:
            ranks = (
                units if self.seed is None else permute(units, int(sizes[0]), self.seed, draw, 0)
            )
            return cuts_reached(quotas[0, :-1].cumsum(), ranks).astype(code_type(n_piles))
        classes = cuts_reached(starts[1:], units)
        firsts = starts.take(classes)
        if self.seed is not None:
            units = firsts + permute_classes(units - firsts, classes, sizes, self.seed, draw)
        # Where each pile of each class ends, among the units of all classes.
        ends = quotas.cumsum().reshape(quotas.shape)
        if n_piles > _FEW_CUTS:
            return (ends.ravel().searchsorted(units, side="right") % n_piles).astype(
                code_type(n_piles)
            )
        piles = np.zeros(len(units), code_type(n_piles))
        for end in ends.T[:-1]:
            piles += units >= end.take(classes)
        return piles


@dataclass(eq=False)
class HashDealer(Dealer):
    """Gives each pile a consecutive range of the 64-bit hashes."""

    thresholds: Array  # The lowest hash of each pile, from the second pile on.

    def deal(self, units: Array, draw: int) -> Array:
        return cuts_reached(self.thresholds, units)


def cuts_reached(cuts: Array, values: Array) -> Array:
    """Count the cuts at or below each value."""
    if len(cuts) > _FEW_CUTS:
        return cuts.searchsorted(values, side="right")
    # For a few cuts, comparing beats a binary search, whose branches are unpredictable.
    runs = np.zeros(len(values), np.int8)
    for cut in cuts:
        runs += values >= cut
    return runs
