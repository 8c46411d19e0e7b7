"""Everything that a plan stores, and the tables of sizes that come from it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._keys.instants import EARLIEST
from dasksplit._keys.labels import Labels
from dasksplit._rules.locators import HashLocator, TimeLocator
from dasksplit._rules.over_time import PurgedSpans, TimeDealer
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

    def note(self, about: dict[str, Any]) -> None:
        """Add to `about`, and tell the rule what it may check new data against."""
        self.about |= about
        if by_hash := self.rule.locator(HashLocator):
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
        if not isinstance(scheme, Parts) or scheme.knows_train:
            by_side = scheme.train_test_sizes(self.sizes, splits).swapaxes(0, 1)
            sides = dict(zip(TRAIN_TEST, by_side, strict=True))
        if isinstance(scheme, Parts):
            sides |= dict(zip(scheme.names, self.sizes.swapaxes(0, 1), strict=True))
        columns = {
            f"{side}_{measure}": sizes[:, at]
            for at, measure in enumerate(self.measures)
            for side, sizes in sides.items()
        }
        return pd.DataFrame(columns | self._time_columns(splits), index)

    def _time_columns(self, splits: range) -> dict[str, list[Any]]:
        """Say when each split tests."""
        scheme, times = self.rule.scheme, self.rule.locator(TimeLocator)
        if times is None:
            return {}
        if isinstance(scheme, Windows):
            bounds = scheme.bounds[splits.start : splits.stop, 2:]
            names = ("test_start", "test_before")
            if "period" not in self.about:
                bounds, names = bounds - 1, ("test_after", "test_until")
            return {n: list(map(times.timestamp, b)) for n, b in zip(names, bounds.T, strict=True)}
        if isinstance(scheme, PurgedSpans):
            tested = list(map(scheme.tested, splits))
            return {
                "test_spans": [",".join(map(str, spans)) for spans in tested],
                "test_start": [times.timestamp(scheme.starts[spans[0]]) for spans in tested],
            }
        starts = zip(scheme.folds or (), self._part_starts(), strict=False)
        return {f"{name}_start": [start] * len(splits) for name, start in starts}

    def _part_starts(self) -> list[pd.Timestamp]:
        dealer, times = getattr(self.rule.scheme, "dealer", None), self.rule.locator(TimeLocator)
        if times is None or not isinstance(dealer, TimeDealer):
            return []
        return [times.timestamp(times.first if s == EARLIEST else s) for s in dealer.starts]

    def fold_table(self, most: int) -> pd.DataFrame | None:
        """Return the sizes of the first folds, if there is a fold column and they are known."""
        folds = self.rule.scheme.folds
        if folds is None or self.sizes is None:
            return None
        sizes = np.broadcast_to(self.sizes[0], (len(folds), len(self.measures)))
        table = pd.DataFrame(sizes[:most], pd.Index(folds[:most], name="fold"), self.measures)
        return table.assign(start=starts[:most]) if (starts := self._part_starts()) else table
