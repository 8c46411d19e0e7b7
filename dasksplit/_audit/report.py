"""The reports that an audit returns, and how they are printed."""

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
    """The findings of `audit` for one split.

    A report is true only if every check passed, so ``assert ds.audit(...)`` fails on a leak. The
    counts and overlaps of a check that did not run are None.

    Attributes
    ----------
    ok : bool
        Whether every check passed.
    failed : list of str
        The names of the checks that found a leak, such as ``"SharedGroups"``.
    details : dict
        The findings of any check that has no attribute of its own.
    rows : dict
        The number of rows on each side.
    identical_rows : int
        The number of distinct rows that are on more than one side.
    shared_groups : int or None
        The number of groups, or of values of linked columns, that are on more than one side.
    shared_values : dict or None
        For each linked column, or each column of a multi-column key, the number of its values
        that are on more than one side.
    misordered_groups : int or None
        The number of ``within`` groups in which an earlier side does not end before a later side
        begins.
    label_overlaps : list of dict or None
        The periods in which labels of one side reach into another side, each with the two sides.
    time_overlaps : list of dict or None
        For each pair of sides that overlap in time, the period and each side's rows in it.
    groups : dict or None
        The number of groups on each side.
    class_shares : dict or None
        The share of each class on each side.
    time_ranges : dict or None
        The first and last time of each side.
    rows_with_copies : dict or None
        The number of rows on each side whose text has a copy on another side.
    text_examples : list of dict
        A few such copies, each as the start of its text on each side.
    row_examples, group_examples, order_examples : list of dict
        A few of the identical rows, shared groups and misordered groups, with their sides.
    warnings : list of str
        Findings that deserve a look, but may not be leaks.

    Examples
    --------
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> train = pd.DataFrame({"user": [1, 2], "x": [0.1, 0.2]})
    >>> test = pd.DataFrame({"user": [2, 3], "x": [0.3, 0.4]})
    >>> report = ds.audit((train, test), groups="user")
    >>> report.ok, report.failed
    (False, ['SharedGroups'])
    >>> report.group_examples
    [{'key': 2, 'rows': {'train': 1, 'test': 1}}]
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
    rows_with_copies: dict[str, int] | None = None
    text_examples: list[dict[str, str]] = field(default_factory=list)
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
        """Return the report as plain values.

        Returns
        -------
        dict
            `ok` and every other public attribute, by name.
        """
        public = {k: v for k, v in dataclasses.asdict(self).items() if not k.startswith("_")}
        return {"ok": self.ok, **public}

    def to_json(self) -> str:
        """Return the report as JSON.

        Returns
        -------
        str
            The result of `to_dict`, as indented JSON.
        """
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
    """A dict with an `AuditReport` for each split. It is true only if every report is.

    `audit_output` returns one, and so does `audit` when it is given a sequence of splits. The keys
    are ``"split=<i>"``. An output with a single fold column has one report, under ``""``.

    Attributes
    ----------
    ok : bool
        Whether every check of every split passed.

    Examples
    --------
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> a, b = pd.DataFrame({"x": [0.1, 0.2]}), pd.DataFrame({"x": [0.3, 0.4]})
    >>> reports = ds.audit([(a, b), (a, a)])
    >>> {name: report.ok for name, report in reports.items()}
    {'split=0': True, 'split=1': False}
    >>> bool(reports)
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
