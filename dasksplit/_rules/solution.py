"""Everything that a plan stores, and the tables of sizes that come from it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._keys.conversions import to_timestamp
from dasksplit._keys.labels import Labels
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.schemes import Parts, Windows


@dataclass(eq=False)
class Solution:
    """A rule, the sizes that it gives on the planned data, and how it came about."""

    rule: Rule
    measures: list[str]
    sizes: Array | None  # Draws by piles by measures; None if nothing was counted.
    labels: Labels | None = None
    dropped_rows: int = 0
    permutation: str | None = None
    # Planning fills in the rest.
    splitter: str = ""
    groups: list[Hashable] = field(default_factory=list)
    seed: int | None = None
    data: str = ""  # Identifies the planned data, so that a copy is held to the planned sizes.
    about: dict[str, Any] = field(default_factory=dict)  # JSON that the folds do not depend on.

    def split_table(self, splits: range) -> pd.DataFrame:
        """Return the sizes of some splits, one row each."""
        scheme, times = self.rule.scheme, self.rule.locator(TimeLocator)
        index = pd.RangeIndex(splits.start, splits.stop, name="split")
        if self.sizes is None:
            names = [f"{side}_rows" for side in TRAIN_TEST]
            return pd.DataFrame(pd.NA, index, names, dtype="Int64")

        by_side = scheme.train_test_sizes(self.sizes, splits).swapaxes(0, 1)
        sides = dict(zip(TRAIN_TEST, by_side, strict=True))
        if isinstance(scheme, Parts):
            sides |= dict(zip(scheme.names, self.sizes.swapaxes(0, 1), strict=True))
        columns = {
            f"{side}_{measure}": sizes[:, at]
            for at, measure in enumerate(self.measures)
            for side, sizes in sides.items()
        }
        table = pd.DataFrame(columns, index)
        if times and isinstance(scheme, Windows):
            bounds = scheme.bounds[splits.start : splits.stop] - 1
            for name, moments in (("test_after", bounds[:, 2]), ("test_until", bounds[:, 3])):
                table[name] = [to_timestamp(moment, times.zone) for moment in moments]
        return table

    def fold_table(self, most: int) -> pd.DataFrame | None:
        """Return the sizes of the first folds, if there is a fold column and they are known."""
        folds = self.rule.scheme.folds
        if folds is None or self.sizes is None:
            return None
        sizes = np.broadcast_to(self.sizes[0], (len(folds), len(self.measures)))
        return pd.DataFrame(sizes[:most], pd.Index(folds[:most], name="fold"), self.measures)
