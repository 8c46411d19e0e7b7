"""What an audit found."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dasksplit._base.errors import printable
from dasksplit._base.terminal import Screen

_MOST_SIDES = 30


@dataclass(repr=False)
class AuditReport:
    """The findings of `audit`. A check that was not asked for is None.

    Attributes
    ----------
    ok : bool
        Whether every check passed.
    failed : list of str
        The names of the checks that found a leak, such as ``"SharedGroups"``.
    details : dict
        The findings of any check that has no attribute of its own.
    rows : dict
        The rows on each side.
    identical_rows : int
        The distinct rows that are on more than one side.
    shared_groups : int or None
        The groups, or the values of linked columns, that are on more than one side.
    shared_values : dict or None
        For each linked column, or column of a key of several: its values on more than one side.
    misordered_groups : int or None
        The groups of ``within`` in which a row of an earlier side is not before all later ones.
    label_overlaps : list of dict or None
        For each pair of sides where a label of one reaches into the other: the period.
    time_overlaps : list of dict or None
        For each pair of sides whose times overlap: the period, and each side's rows in it.
    groups, class_shares, time_ranges : dict or None
        For each side: its number of groups, the share of each class, and its first and last time.
    row_examples, group_examples, order_examples : list of dict
        A few of the identical rows, shared groups and misordered groups, with their sides.
    warnings : list of str
        What deserves a look, though it may be no leak.
    """

    rows: dict[str, int] = field(default_factory=dict)
    identical_rows: int = 0
    row_examples: list[dict[str, Any]] = field(default_factory=list)
    groups: dict[str, int] | None = None
    shared_groups: int | None = None
    group_examples: list[dict[str, Any]] = field(default_factory=list)
    class_shares: dict[str, dict[str, float]] | None = None
    time_ranges: dict[str, list[str]] | None = None
    time_overlaps: list[dict[str, Any]] | None = None
    warnings: list[str] = field(default_factory=list)
    shared_values: dict[str, int] | None = None
    misordered_groups: int | None = None
    order_examples: list[dict[str, Any]] = field(default_factory=list)
    label_overlaps: list[dict[str, Any]] | None = None
    failed: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    _lines: list[str] = field(default_factory=list)
    _by_side: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.failed

    def __bool__(self) -> bool:
        # Otherwise `assert audit(...)` would pass on a leak.
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return `ok` and the other attributes as plain values."""
        public = {k: v for k, v in dataclasses.asdict(self).items() if not k.startswith("_")}
        return {"ok": self.ok, **public}

    def to_json(self) -> str:
        """Return `to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        table = self._table().to_string(max_rows=_MOST_SIDES).split("\n")
        return "\n".join(map(printable, [self._verdict(), *table, *self._findings()]))

    def __rich__(self) -> Screen:
        table, style = self._table(), "bold green" if self.ok else "bold red"
        more = [f"... and {len(table) - _MOST_SIDES:,} more"] if len(table) > _MOST_SIDES else []
        return Screen(self._verdict(), [table[:_MOST_SIDES], *more, *self._findings()], style)

    def _verdict(self) -> str:
        return "OK: no leak found" if self.ok else "LEAK"

    def _findings(self) -> list[str]:
        return self._lines + [f"Warning: {warning}" for warning in self.warnings]

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame({"rows": self.rows, **self._by_side}, index=list(self.rows))


class AuditReports(dict[str, AuditReport]):
    """The reports of `audit_output`, by split. It is true only if every report is.

    Examples
    --------
    >>> passed, leaking = AuditReport(), AuditReport(failed=["TimeOrder"])
    >>> bool(AuditReports({"split=0": passed, "split=1": leaking}))
    False
    """

    @property
    def ok(self) -> bool:
        """Whether every check of every split passed."""
        return all(self.values())

    def __bool__(self) -> bool:
        return self.ok


def plain(value: Any) -> Any:
    """Return a key or cell in a form that JSON can hold."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    finite = not isinstance(value, float) or abs(value) < float("inf")
    return value if isinstance(value, str | int | float | None) and finite else str(value)
