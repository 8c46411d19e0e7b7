"""Everything that a plan stores, and the tables of sizes that come from it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dasksplit._core.labels import Labels
from dasksplit._core.locators import TimeLocator
from dasksplit._core.rule import SIDES, Solution
from dasksplit._core.schemes import Parts, Windows
from dasksplit._core.solvers.time_windows import to_timestamp


@dataclass(eq=False)
class Record:
    """A solution, and how it came about."""

    solution: Solution
    splitter: str
    groups: list[Hashable]
    labels: Labels | None
    seed: int | None
    dropped_rows: int
    data: str  # Identifies the planned data, so that a copy of it is held to the planned sizes.

    def split_table(self, splits: range) -> pd.DataFrame:
        """Return the sizes of some splits, one row each."""
        solution, rule = self.solution, self.solution.rule
        index = pd.RangeIndex(splits.start, splits.stop, name="split")
        if solution.sizes is None:
            return pd.DataFrame(pd.NA, index, [f"{side}_rows" for side in SIDES], dtype="Int64")

        sides = dict(
            zip(SIDES, rule.scheme.sides(solution.sizes, splits).swapaxes(0, 1), strict=True)
        )
        if isinstance(rule.scheme, Parts):
            sides |= dict(zip(rule.scheme.names, solution.sizes.swapaxes(0, 1), strict=True))
        columns = {
            f"{side}_{measure}": sizes[:, at]
            for at, measure in enumerate(solution.measures)
            for side, sizes in sides.items()
        }
        table = pd.DataFrame(columns, index)
        if isinstance(rule.locator, TimeLocator) and isinstance(rule.scheme, Windows):
            bounds = rule.scheme.bounds[splits.start : splits.stop] - 1
            for name, moments in (("test_after", bounds[:, 2]), ("test_until", bounds[:, 3])):
                table[name] = [to_timestamp(moment, rule.locator.zone) for moment in moments]
        return table

    def fold_table(self, most: int) -> pd.DataFrame | None:
        """Return the sizes of the first folds, if there is a fold column and they are known."""
        solution, folds = self.solution, self.solution.rule.scheme.folds
        if folds is None or solution.sizes is None:
            return None
        sizes = np.broadcast_to(solution.sizes[0], (len(folds), len(solution.measures)))
        return pd.DataFrame(sizes[:most], pd.Index(folds[:most], name="fold"), solution.measures)
