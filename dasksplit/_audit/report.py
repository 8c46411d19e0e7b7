"""What an audit found."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(repr=False)
class AuditReport:
    """The findings of `audit`. A check that was not asked for is None.

    Attributes
    ----------
    ok : bool
        Whether no group, row or time is on more than one side.
    rows : dict
        The rows on each side.
    identical_rows : int
        The distinct rows that are on more than one side.
    shared_groups : int or None
        The groups that are on more than one side.
    time_overlaps : list of dict or None
        For each pair of sides whose times overlap: the period, and each side's rows in it.
    groups, class_shares, time_ranges : dict or None
        For each side: its number of groups, the share of each class, and its first and last time.
    row_examples, group_examples : list of dict
        A few of the identical rows and shared groups, with their sides.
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

    @property
    def ok(self) -> bool:
        """Whether no group, row or time is on more than one side."""
        return not (self.identical_rows or self.shared_groups or self.time_overlaps)

    def __bool__(self) -> bool:
        # Otherwise `assert audit(...)` would pass on a leak.
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return `ok` and the other attributes as plain values."""
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        """Return `to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        lines = ["OK: no leak found" if self.ok else "LEAK", self._table()]
        if self.shared_groups is not None:
            lines.append(f"Groups on more than one side: {self.shared_groups:,}")
            lines += [f"  {e['key']!r}: {_rows_by_side(e['rows'])}" for e in self.group_examples]
        lines.append(f"Identical rows on more than one side: {self.identical_rows:,}")
        lines += [f"  {e['row']!r:.150} in {', '.join(e['sides'])}" for e in self.row_examples]
        if self.time_overlaps is not None:
            lines.append(f"Pairs of sides that overlap in time: {len(self.time_overlaps):,}")
            lines += [
                f"  {overlap['from']} to {overlap['to']}: {_rows_by_side(overlap['rows'])}"
                for overlap in self.time_overlaps[:5]
            ]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])

    def _table(self) -> str:
        table = pd.DataFrame({"rows": self.rows})
        if self.groups is not None:
            table["groups"] = pd.Series(self.groups)
        if self.class_shares:
            shares = pd.DataFrame(self.class_shares).T.fillna(0).iloc[:, :10]
            table = table.join(shares.map("{:.1%}".format).add_prefix("class_"))
        if self.time_ranges:
            table = table.join(pd.DataFrame(self.time_ranges, ["first", "last"]).T)
        return str(table.to_string(max_rows=30))


def plain(value: Any) -> Any:
    """Return a key or cell in a form that JSON can hold."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    finite = not isinstance(value, float) or abs(value) < float("inf")
    return value if isinstance(value, str | int | float | None) and finite else str(value)


def _rows_by_side(rows: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {side}" for side, count in rows.items())
