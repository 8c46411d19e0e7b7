"""Show a plan as text or as HTML."""

from __future__ import annotations

import html

import pandas as pd

from dasksplit._base.errors import listed, printable
from dasksplit._base.terminal import MOST_COLUMNS
from dasksplit._rules.solution import Solution

# The most splits or folds that a table or a plot shows.
SHOWN = 20


def describe(solution: Solution, dropped_in_writing: int | None = None) -> list[str]:
    """Return two lines about a plan: its splitter, and its main settings.

    To describe an output instead, pass the number of rows that the write dropped.
    """
    rule, n_splits = solution.rule, solution.rule.scheme.n_splits
    facts = [f"{n_splits:,} split{'s' * (n_splits != 1)}"]
    if solution.groups and rule.by_group:
        facts.append(f"{rule.by_group.grouping} by {listed(solution.groups)}")
    if solution.labels:
        facts.append(f"stratified by {listed(solution.labels.columns)}")
    if times := rule.by_time:
        facts.append(f"in the order of {times.columns[0]!r}")
    elif "time" in solution.about.get("audit", ()):
        facts.append(f"in the order of {listed(solution.about['audit']['time'])}")
    if solution.seed is not None:
        facts.append(f"seed {solution.seed}")
    if solution.permutation:
        facts.append(f"{solution.permutation} permutation")
    if dropped := solution.dropped_rows if dropped_in_writing is None else dropped_in_writing:
        facts.append(f"{dropped:,} row{'s' * (dropped != 1)} dropped")
    if dropped_in_writing is None and (unused := solution.about.get("unused_rows")):
        facts.append(f"{unused:,} row{'s' * (unused != 1)} in no part")
    if solution.sizes is None and dropped_in_writing is None:
        facts.append("rows not counted")
    return [printable(solution.splitter), ", ".join(facts)]


def table_text(table: pd.DataFrame, total: int) -> str:
    """Format the first rows of a table, and say how many of its `total` rows are not shown."""
    table = table[:SHOWN].rename(columns=printable, index=printable)
    text = str(table.reset_index().to_string(index=False, max_cols=MOST_COLUMNS))
    return text if total <= SHOWN else f"{text}\n... and {total - SHOWN:,} more"


def _overview(solution: Solution) -> tuple[pd.DataFrame, int]:
    """Return the sizes of the first parts or splits, and how many there are in all."""
    scheme = solution.rule.scheme
    if scheme.parts and (parts := solution.fold_table(SHOWN)) is not None:
        return parts, len(scheme.parts.names)
    return solution.split_table(range(min(scheme.n_splits, SHOWN))), scheme.n_splits


def plan_text(solution: Solution) -> str:
    """Describe a plan, with the sizes of its first splits."""
    return "\n".join([*describe(solution), table_text(*_overview(solution))])


def plan_html(solution: Solution) -> str:
    """Describe a plan for a notebook."""
    title, facts = map(html.escape, describe(solution))
    table, total = _overview(solution)
    more = f"<p>... and {total - SHOWN:,} more</p>" if total > SHOWN else ""
    body = table.to_html(escape=True, max_cols=MOST_COLUMNS)
    return f"<div><p><strong>{title}</strong><br>{facts}</p>{body}{more}</div>"
