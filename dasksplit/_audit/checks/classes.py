"""The check that reports the share of each class on each side."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from dasksplit._audit.checks.base import Check, Finding, Scanned
from dasksplit._audit.report import AuditReport
from dasksplit._base.errors import ContinuousLabelError, listed
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import key_values
from dasksplit._columns.labels import Labels, refuse_fractions
from dasksplit._columns.table import KeyTable
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.groups import class_matrix
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.pooled import PooledAggregation

_CLASSES_SHOWN = 10

# A list with one table of counts. It is empty if there are no rows, and None if the label is
# continuous.
ClassCounts: TypeAlias = list[KeyCounts] | None
LabelCounts: TypeAlias = Counter[str | None]  # The rows with each label. None counts all rows.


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


@dataclass(frozen=True, eq=False)
class CountLabels(PooledAggregation[LabelCounts, LabelCounts]):
    """Counts the rows that have each of several labels."""

    labels: Labels

    def reads(self) -> list[Hashable]:
        return self.labels.columns

    def start(self) -> LabelCounts:
        return Counter()

    def step(self, part: LabelCounts, block: Block) -> LabelCounts:
        names, matrix = self.labels.members(self.labels.read(block))
        part[None] += len(block)
        part.update(dict(zip(names, matrix.sum(axis=0).tolist(), strict=True)))
        return part

    def merge(self, parts: Sequence[LabelCounts]) -> LabelCounts:
        return sum(parts, Counter())

    def finish(self, total: LabelCounts) -> LabelCounts:
        return total


class ClassShares(Check):
    """Reports the share of each class on each side. It finds no leaks."""

    options: ClassVar = {"y": "The label; may repeat."}

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        labels = Labels(self.columns)
        return {"classes": CountLabels(labels) if labels.several else CountClasses(self.columns)}

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        if Labels(self.columns).several:
            _find_label_shares(scanned.totals["classes"], report)
        else:
            _find_shares(CountClasses(self.columns), scanned.totals["classes"], report)
        shares = report.class_shares or {}
        shown = list(next(iter(shares.values()), ()))[:_CLASSES_SHOWN]
        columns = {
            f"class_{n}": {side: _percent(s[n]) for side, s in shares.items()} for n in shown
        }
        return Finding(by_side=dict(columns))


def _find_shares(
    counter: CountClasses, totals: Mapping[str, ClassCounts], report: AuditReport
) -> None:
    """Set the report's class shares, and warn of a continuous label or an absent class."""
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


def _find_label_shares(totals: Mapping[str, LabelCounts], report: AuditReport) -> None:
    """Set the report's share of rows with each label, and warn of an absent one."""
    names = sorted({name for counts in totals.values() for name in +counts if name is not None})
    report.class_shares = {}
    for side, counts in totals.items():
        if counts[None]:
            report.class_shares[side] = {name: counts[name] / counts[None] for name in names}
            if absent := [name for name in names if not counts[name]]:
                report.warnings.append(f"{side} has no row with the label {listed(absent, 5)}.")


def _percent(share: float) -> str:
    """Format a share as a percentage. Only an exact 0 or 1 is shown as 0% or 100%."""
    if 0 < share < 0.001:
        return f"{100 * share:.{1 - math.floor(math.log10(100 * share))}f}%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}" if share else "0%"
