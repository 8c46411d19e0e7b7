"""The share of each class on each side."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from dasksplit._audit.report import AuditReport
from dasksplit._base.errors import ContinuousLabelError, listed
from dasksplit._base.settings import setting
from dasksplit._counting.groups import class_matrix
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import key_values
from dasksplit._keys.labels import Labels, refuse_fractions
from dasksplit._keys.table import KeyTable

ClassCounts: TypeAlias = list[KeyCounts] | None  # Empty without rows; None if it is continuous.


@dataclass(frozen=True)
class CountClasses(PooledAggregation[ClassCounts, ClassCounts]):
    """Counts the rows of each class, and gives up on a continuous label."""

    columns: list[Hashable]
    max_classes: int = field(default_factory=lambda: setting("max-classes"))

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> ClassCounts:
        return []

    def step(self, part: ClassCounts, block: Block) -> ClassCounts:
        if part is None:
            return None
        counts = KeyCounts.of(block.keys(self.columns))
        try:
            refuse_fractions(counts.keys)
        except ContinuousLabelError:
            return None
        return self.merge([part, [counts]])

    def merge(self, parts: Sequence[ClassCounts]) -> ClassCounts:
        if any(part is None for part in parts):
            return None
        counts = [each for part in parts for each in part or ()]
        merged = [KeyCounts.merge(counts).in_order()] if counts else []
        return None if sum(map(len, merged)) > self.max_classes else merged

    def finish(self, total: ClassCounts) -> ClassCounts:
        return total


def check_classes(
    counter: CountClasses, totals: Mapping[str, ClassCounts], report: AuditReport
) -> None:
    """Find each side's class shares."""
    every = counter.merge(list(totals.values()))
    if every is None:
        report.warnings.append(
            f"{listed(counter.columns)} is continuous, so it has no class shares."
        )
    if not every:
        return
    classes = KeyTable(every[0].keys)
    names = Labels(counter.columns).names(key_values(classes.keys))
    report.class_shares = {}
    for name, counts in totals.items():
        if counts:
            rows = class_matrix(classes, counts)[:, 0]
            report.class_shares[name] = dict(zip(names, (rows / rows.sum()).tolist(), strict=True))
            if absent := [names[at] for at in np.flatnonzero(rows == 0)]:
                report.warnings.append(f"{name} has no row of class {listed(absent, 5)}.")
