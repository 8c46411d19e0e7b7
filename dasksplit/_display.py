"""A plan as text and as HTML."""

from __future__ import annotations

import html

import pandas as pd

from dasksplit._core.errors import listed
from dasksplit._core.locators import TimeLocator
from dasksplit._core.record import Record
from dasksplit._core.schemes import Parts

SHOWN = 20
_MOST_COLUMNS = 14


def describe(record: Record, dropped_in_writing: int | None = None) -> list[str]:
    """Say what was planned or, given the rows that a write dropped, what was written."""
    rule, n_splits = record.solution.rule, record.solution.rule.scheme.n_splits
    facts = [f"{n_splits:,} split{'s' * (n_splits != 1)}"]
    if record.groups:
        facts.append(f"grouped by {listed(record.groups)}")
    if record.labels:
        facts.append(f"stratified by {listed(record.labels.columns)}")
    if isinstance(rule.locator, TimeLocator):
        facts.append(f"in the order of {rule.locator.columns[0]!r}")
    if record.seed is not None:
        facts.append(f"seed {record.seed}")
    if record.solution.permutation:
        facts.append(f"{record.solution.permutation} permutation")
    if dropped := record.dropped_rows if dropped_in_writing is None else dropped_in_writing:
        facts.append(f"{dropped:,} row{'s' * (dropped != 1)} dropped")
    if record.solution.sizes is None and dropped_in_writing is None:
        facts.append("rows not counted")
    return [record.splitter, ", ".join(facts)]


def table_text(table: pd.DataFrame, total: int) -> str:
    """Print the first rows of a table that has `total`."""
    text = str(table[:SHOWN].reset_index().to_string(index=False, max_cols=_MOST_COLUMNS))
    return text if total <= SHOWN else f"{text}\n... and {total - SHOWN:,} more"


def _overview(record: Record) -> tuple[pd.DataFrame, int]:
    scheme = record.solution.rule.scheme
    if isinstance(scheme, Parts) and (parts := record.fold_table(SHOWN)) is not None:
        return parts, len(scheme.names)
    return record.split_table(range(min(scheme.n_splits, SHOWN))), scheme.n_splits


def plan_text(record: Record) -> str:
    """Describe a plan, with the sizes of its first splits."""
    return "\n".join([*describe(record), table_text(*_overview(record))])


def plan_html(record: Record) -> str:
    """Describe a plan for a notebook."""
    title, facts = map(html.escape, describe(record))
    table, total = _overview(record)
    more = f"<p>... and {total - SHOWN:,} more</p>" if total > SHOWN else ""
    body = table.to_html(escape=True, max_cols=_MOST_COLUMNS)
    return f"<div><p><strong>{title}</strong><br>{facts}</p>{body}{more}</div>"
