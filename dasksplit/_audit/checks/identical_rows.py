"""The check that no row is on two sides."""

from __future__ import annotations

from collections.abc import Hashable
from typing import ClassVar

from dasksplit._audit.checks.base import Check, Finding, Scanned
from dasksplit._audit.report import AuditReport


class IdenticalRows(Check):
    """Reports rows that are on more than one side.

    `rows.comparing` has already found them, during the pass that all checks share.
    """

    options: ClassVar = {"ignore": "A column to leave out when rows are compared; may repeat."}
    is_wanted = True

    @property
    def columns(self) -> list[Hashable]:
        return []  # A column that is ignored need not be on every side.

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        lines = [f"Identical rows on more than one side: {report.identical_rows:,}"]
        lines += [f"  {e['row']!r:.150} in {', '.join(e['sides'])}" for e in report.row_examples]
        return Finding(bool(report.identical_rows), lines)
