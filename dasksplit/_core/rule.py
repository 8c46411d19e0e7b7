"""A rule is the part of a plan that workers need: which rows go where."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dasksplit._core.arrays import Array
from dasksplit._core.locators import Locator, Placement
from dasksplit._core.schemes import TEST, Scheme

SIDES = ("train", "test")


@dataclass(eq=False)
class Rule:
    """A locator from rows to units, and a scheme from units to roles."""

    locator: Locator
    scheme: Scheme

    def sides(self, placement: Placement, split: int) -> tuple[Array, Array]:
        """Return the train rows, each as often as it trains, and the test rows."""
        train, test = rows_of_sides(self.scheme, placement.units, split)
        return placement.rows(train), placement.rows(test)


def rows_of_sides(scheme: Scheme, units: Array, split: int) -> tuple[Array, Array]:
    """Return the positions among `units` that train, repeats included, and those that test."""
    roles = scheme.roles(units, split)
    train = np.flatnonzero(roles > 0)
    if len(train) and roles.max() > 1:
        train = train.repeat(roles[train])
    return train, np.flatnonzero(roles == TEST)


@dataclass(eq=False)
class Solution:
    """A rule, with the sizes that it gives on the planned data."""

    rule: Rule
    measures: list[str]
    sizes: Array | None  # Draws by bins by measures; None if nothing was counted.
    permutation: str | None = None


def weigh_roles(roles: Array, weights: Array) -> Array:
    """Add up the weights of the units that train and of those that test."""
    return np.stack([np.maximum(roles, 0) @ weights, (roles == TEST) @ weights])
