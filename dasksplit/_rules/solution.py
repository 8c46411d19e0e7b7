"""Define `Solution`, which holds everything that a plan stores, and its tables of sizes."""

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
    """A rule, the sizes that it gives on the planned data, and a record of how it was made.

    `measures` names what the sizes count, such as "rows", "groups" and "class_1".
    """

    rule: Rule
    measures: list[str]
    sizes: Array | None  # Shape (draws, piles, measures), or None if nothing was counted.
    labels: Labels | None = None
    dropped_rows: int = 0
    permutation: str | None = None
    # `Splitter` fills in the remaining fields after solving.
    splitter: str = ""
    groups: list[Hashable] = field(default_factory=list)
    seed: int | None = None
    # Identifies the planned data. When that same data is written, its sizes must match the plan's.
    data: str = ""
    # Further facts, such as the audit spec, that are stored as JSON beside the rule.
    about: dict[str, Any] = field(default_factory=dict)

    @property
    def group_key(self) -> list[Hashable]:
        """The columns or keys that were given as `groups`."""
        locator = self.rule.by_group
        return locator.group_key if locator and self.groups else []

    @property
    def parts_each_group(self) -> bool:
        """Whether the split goes by time within each group, and so puts groups on both sides."""
        return self.rule.by_group is not None and not self.rule.by_group.keeps_groups_whole

    def note(self, about: dict[str, Any]) -> None:
        """Add entries to `about`, and pass those about hashed keys on to the hash locator."""
        self.about |= about
        if by_hash := self.rule.by_hash:
            by_hash.kinds = self.about.get("key_kinds")
            by_hash.whole_suffix = self.about.get("whole_suffix")

    def order_classes(self, names: dict[str, str]) -> None:
        """Reorder and rename the class measures by `names`, a map from old names to new ones.

        Classes that are not in `names` come last.
        """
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
        if scheme.leaves_rows_out and parts:
            columns["unused_rows"] = np.full(len(splits), self.about["unused_rows"])
        elif scheme.leaves_rows_out and self.sizes.shape[1] > 2:
            columns["unused_rows"] = self.sizes[splits.start : splits.stop, 2, 0]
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
