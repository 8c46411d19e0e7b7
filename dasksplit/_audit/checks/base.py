"""The interface of a check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from dasksplit._audit.report import AuditReport
from dasksplit._audit.request import AuditRequest
from dasksplit._counting.aggregation import Aggregation
from dasksplit._digests.column_types import Forms
from dasksplit._engine.source import Source


class Unchecked(NamedTuple):
    """Rows that a check could not cover, because they have a null in one of these columns."""

    rows: int
    columns: list[Hashable]
    can_group: bool = True  # Whether null could serve as one more value.


@dataclass
class Finding:
    """What one check found."""

    is_leak: bool = False
    lines: list[str] = field(default_factory=list)  # Its lines in the printed report.
    by_side: dict[str, Mapping[str, Any]] = field(default_factory=dict)  # Columns for its table.
    details: dict[str, Any] = field(default_factory=dict)  # JSON for `AuditReport.details`.
    unchecked: list[Unchecked] = field(default_factory=list)


class Scanned(NamedTuple):
    """What the pass over the sides gives to a check."""

    totals: dict[Hashable, dict[str, Any]]  # For each aggregation and side: its unfinished total.
    forms: Forms  # The forms in which columns of different types can be compared.


class Check(ABC):
    """One check of an audit. It names the aggregations that it needs, and judges their totals.

    The aggregations of all checks share one pass over each side.
    """

    # The arguments of `audit` that name this check's columns, each with its help. They are also
    # options of the command. A check runs if one of them is given, or if it has none.
    options: ClassVar[dict[str, str]] = {}

    def __init__(self, sides: Mapping[str, Source], request: AuditRequest) -> None:
        self.sides, self.request = sides, request

    @property
    def columns(self) -> list[Hashable]:
        """The columns, fields and keys that the check reads. Every side must have them."""
        return [name for option in self.options for name in self.request[option]]

    @property
    def is_wanted(self) -> bool:
        """Whether the check is to run."""
        return bool(self.columns) or not self.options

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        """Return what is to be computed on each side, under names of the check's choice."""
        return {}

    @abstractmethod
    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        """Judge the totals. The check may add warnings to the report, and set its attributes."""


@dataclass(frozen=True)
class AllSides:
    """The rows of several sides together, from which a key can learn."""

    sources: list[Source]
    is_text = False  # The audit has its own report of keys that are spelled in two ways.

    def count(self, aggregation: Aggregation[Any, Any]) -> Any:
        """Return the summary of all sides."""
        totals = [source.totals(aggregation)[0] for source in self.sources]
        return aggregation.finish(aggregation.merge(totals))


def rows_by_side(rows: Mapping[str, int]) -> str:
    """Write counts for a line of the report, as in "3 in train, 1 in test"."""
    return ", ".join(f"{count:,} in {side}" for side, count in rows.items())
