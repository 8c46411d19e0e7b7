"""Everything that a plan stores, and the tables of sizes that come from it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._columns.labels import Labels
from dasksplit._rules.rule import TRAIN_TEST, Rule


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

    @property
    def group_key(self) -> list[Hashable]:
        """The columns or keys that were given as `groups`."""
        locator = self.rule.by_group
        return locator.group_key if locator and self.groups else []

    def note(self, about: dict[str, Any]) -> None:
        """Add to `about`, and tell the rule what it may check new data against."""
        self.about |= about
        if by_hash := self.rule.by_hash:
            by_hash.kinds = self.about.get("key_kinds")
            by_hash.whole_suffix = self.about.get("whole_suffix")

    def order_classes(self, names: dict[str, str]) -> None:
        """List the classes in this order and under these names; any others come after them."""
        if self.sizes is None:
            return
        ranks = {f"class_{name}": at for at, name in enumerate(names)}
        places = [ranks.get(m, len(ranks)) if m.startswith("class_") else -1 for m in self.measures]
        order = np.argsort(places, kind="stable")
        shown = {f"class_{name}": f"class_{new}" for name, new in names.items()}
        self.measures = [shown.get(self.measures[at], self.measures[at]) for at in order]
        self.sizes = self.sizes[..., order]

    def split_table(self, splits: range) -> pd.DataFrame:
        """Return the sizes of some splits, one row each."""
        scheme = self.rule.scheme
        index = pd.RangeIndex(splits.start, splits.stop, name="split")
        if self.sizes is None:
            names = [f"{side}_rows" for side in TRAIN_TEST]
            return pd.DataFrame(pd.NA, index, names, dtype="Int64")

        sides = {}
        parts = scheme.parts
        if parts is None or parts.knows_train:
            by_side = scheme.train_test_sizes(self.sizes, splits).swapaxes(0, 1)
            sides = dict(zip(TRAIN_TEST, by_side, strict=True))
        if parts:
            sides |= dict(zip(parts.names, self.sizes.swapaxes(0, 1), strict=True))
        columns = {
            f"{side}_{measure}": sizes[:, at]
            for at, measure in enumerate(self.measures)
            for side, sizes in sides.items()
        }
        times = self.rule.by_time
        when = scheme.time_columns(splits, times, "period" in self.about) if times else {}
        return pd.DataFrame(columns | when, index)

    def fold_table(self, most: int) -> pd.DataFrame | None:
        """Return the sizes of the first folds, if there is a fold column and they are known."""
        folds = self.rule.scheme.folds
        if folds is None or self.sizes is None:
            return None
        sizes = np.broadcast_to(self.sizes[0], (len(folds), len(self.measures)))
        table = pd.DataFrame(sizes[:most], pd.Index(folds[:most], name="fold"), self.measures)
        parts, times = self.rule.scheme.parts, self.rule.by_time
        starts = parts.starts(times) if parts and times else []
        return table.assign(start=starts[:most]) if starts else table
