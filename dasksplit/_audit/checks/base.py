"""The `Check` interface, and the values that a check receives and returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from dasksplit._audit.report import AuditReport
from dasksplit._audit.request import AuditRequest
from dasksplit._columns.key import learned
from dasksplit._counting.aggregation import Aggregation
from dasksplit._digests.column_types import Forms
from dasksplit._engine.source import AllSides, Source


class Unchecked(NamedTuple):
    """Rows that a check could not cover, because they have a null in one of these columns."""

    rows: int
    columns: list[Hashable]
    can_group: bool = True  # Whether to suggest treating null as one more key.


@dataclass
class Finding:
    """What one check found."""

    is_leak: bool = False
    lines: list[str] = field(default_factory=list)  # Its lines in the printed report.
    # Extra columns for the report's table, each with a value per side.
    by_side: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # JSON for `AuditReport.details`.
    unchecked: list[Unchecked] = field(default_factory=list)


class Scanned(NamedTuple):
    """The results of the pass over the sides, as one check receives them."""

    # The total of each aggregation on each side, before its `finish` step.
    totals: dict[Hashable, dict[str, Any]]
    forms: Forms  # The common forms in which columns of different types are compared.


class Check(ABC):
    """One check of an audit. It names the aggregations that it needs, and judges their totals.

    The aggregations of all checks share one pass over each side.
    """

    # The arguments of `audit` that name this check's columns, each with its help text. They also
    # become options of `dasksplit audit`. A check runs if any of its arguments is given. A check
    # without arguments always runs.
    options: ClassVar[dict[str, str]] = {}

    def __init__(self, sides: Mapping[str, Source], request: AuditRequest) -> None:
        self.sides, self.request = sides, request

    @property
    def columns(self) -> list[Hashable]:
        """The columns, fields and keys that the check reads. Every side must have them."""
        return [name for option in self.options for name in self.request[option]]

    @property
    def is_wanted(self) -> bool:
        """Whether the check should run."""
        return bool(self.columns) or not self.options

    def learned(self, option: str) -> list[Hashable]:
        """Return what an option names, after any keys among it have learned from all sides."""
        from_plan = option in self.request.planned
        return learned(
            self.request[option], AllSides(list(self.sides.values())), from_plan=from_plan
        )

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        """Return the aggregations to run on each side, under any names that the check likes."""
        return {}

    @abstractmethod
    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        """Judge the totals. The check may add warnings to the report, and set its attributes."""


def rows_by_side(rows: Mapping[str, int]) -> str:
    """Format row counts for the report, as in "3 in train, 1 in test"."""
    return ", ".join(f"{count:,} in {side}" for side, count in rows.items())
