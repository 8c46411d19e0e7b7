"""Decide in which columns rows are compared, and report those that are on several sides."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dasksplit._audit.buckets import Matches
from dasksplit._audit.fold_columns import ListFewValues, is_named_fold, telling_columns
from dasksplit._audit.report import AuditReport, plain
from dasksplit._audit.scanning import scan_sides
from dasksplit._audit.spellings import csv_forms, unlike_spellings
from dasksplit._base.errors import SplitError, listed, unknown_column
from dasksplit._counting.aggregation import Aggregations
from dasksplit._digests.column_types import Forms, clashes, common_forms
from dasksplit._digests.rows import Digester, stored_values
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph
from dasksplit._keys.blocks import Block

# A stored index without a name only numbers the rows, and would make them all differ.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")


def compare_rows(
    sides: Mapping[str, Source],
    ignore: list[Hashable],
    kept: list[Hashable],
    aggregations: Aggregations,
    report: AuditReport,
) -> tuple[list[dict[str, Any]], Forms]:
    """Count each side's rows, and those that are also on another.

    The columns in `kept` are never taken for fold columns. Return each aggregation's part for each
    side, which come from the same pass, and the forms in which columns of different types agree.
    """
    columns = _common_columns(sides, ignore, report)
    columns = _without_folds(columns, [n for n in columns if is_named_fold(n)], kept, report)
    listing = ListFewValues([name for name in columns if name not in kept])
    spelled = csv_forms(sides, [*columns, *kept])
    findings = scan_sides(sides, columns, {**spelled}, [*aggregations, listing])
    found = {name: findings.sides[at] for at, name in enumerate(sides)}
    report.rows = {name: side.rows for name, side in found.items()}

    few = {name: side.parts[-1] for name, side in found.items() if side.rows}
    folds, telling = telling_columns(few, sum(report.rows.values()))
    compared = _without_folds(columns, folds, kept, report)
    if telling:
        report.warnings.append(
            f"No value of {listed(telling)} is on two sides, so no rows can be identical. If it "
            "only marks the side, leave it out with ignore= (--ignore)."
        )
    types = {name: side.types for name, side in found.items()}
    forms, matches = spelled | common_forms(types), findings.matches
    if forms != spelled or compared != columns:
        matches = scan_sides(sides, compared, forms).matches
    clashing = {name: text for name, text in clashes(types).items() if name in compared}
    if clashing:
        _settle_clashes(sides, compared, forms, clashing, matches, report)
    report.warnings += unlike_spellings(sides, compared)

    report.identical_rows = matches.count
    report.row_examples = _examples(sides, compared, forms, matches)
    parts = [{n: side.parts[at] for n, side in found.items()} for at in range(len(aggregations))]
    return parts, forms


def _common_columns(
    sides: Mapping[str, Source], ignore: list[Hashable], report: AuditReport
) -> list[Hashable]:
    every = list(dict.fromkeys(name for side in sides.values() for name in side.stored_columns))
    for name in ignore:
        if name not in every:
            raise unknown_column(name, every)
    wanted = [n for n in every if n not in ignore and not UNNAMED_INDEX.fullmatch(str(n))]
    shared = set(wanted).intersection(*(side.stored_columns for side in sides.values()))
    if not shared:
        beside = " beside those in ignore" if ignore else ""
        raise SplitError(
            f"The sides have no column in common{beside}, so their rows cannot be compared."
        )
    if odd := [name for name in wanted if name not in shared]:
        report.warnings.append(f"Rows were compared without {listed(odd)}, which some sides lack.")
    return [name for name in wanted if name in shared]


def _without_folds(
    columns: list[Hashable], folds: list[Hashable], kept: list[Hashable], report: AuditReport
) -> list[Hashable]:
    folds = [name for name in folds if name not in kept]
    rest = [name for name in columns if name not in folds]
    # Rows that are only a key, a label and a time are covered by the checks of those.
    if not folds or all(name in kept for name in rest):
        return columns
    report.warnings.append(
        f"Rows were compared without {listed(folds)}, which seems to hold their fold. If it is "
        "data that the sides were split by, pass it as groups."
    )
    return rest


def _settle_clashes(
    sides: Mapping[str, Source],
    columns: list[Hashable],
    forms: Forms,
    clashing: dict[Hashable, str],
    matches: Matches,
    report: AuditReport,
) -> None:
    """Refuse columns of unlike types, unless the verdict does not depend on them."""
    found = ". ".join(clashing.values())
    if matches.count:
        report.warnings.append(f"{found}, so more rows may be identical than were found.")
        return
    rest = [name for name in columns if name not in clashing]
    if not rest or scan_sides(sides, rest, forms).matches.count:
        raise SplitError(
            f"{found}, so it cannot be compared, and no other column tells all rows apart. Give it "
            "one type, or leave it out with ignore= (--ignore)."
        )
    report.warnings.append(f"{found}, so it was not compared. The rows differ in other columns.")


def _examples(
    sides: Mapping[str, Source], columns: list[Hashable], forms: Forms, matches: Matches
) -> list[dict[str, Any]]:
    if not matches.examples:
        return []
    names, wanted = list(sides), [match.digest for match in matches.examples]
    graph: Graph = {}
    keys: list[Any] = []
    for side in {match.sides[0] for match in matches.examples}:
        fetch = partial(_fetch, columns, forms, wanted)
        tasks, each = sides[names[side]].pooled_tasks("fetch", fetch, columns)
        graph |= tasks
        keys += {each[match.task] for match in matches.examples if match.sides[0] == side}
    with named_pass("finding examples"):
        rows = {digest: row for found in run(graph, keys) for digest, row in found.items()}
    return [
        {"row": rows.get(match.digest, {}), "sides": [names[side] for side in match.sides]}
        for match in matches.examples
    ]


def _fetch(
    columns: list[Hashable], forms: Forms, wanted: list[int], blocks: Iterable[Block], task: int
) -> dict[int, dict[str, Any]]:
    rows: dict[int, dict[str, Any]] = {}
    for block in blocks:
        digests = Digester(forms).rows(block, columns)[0]
        for digest in wanted:
            for at in np.flatnonzero(digests == np.uint64(digest))[:1].tolist():
                rows[digest] = {str(name): _cell(block, name, at) for name in columns}
    return rows


def _cell(block: Block, name: Hashable, at: int) -> Any:
    values = stored_values(block, name)
    return plain(values[at] if isinstance(values, list) else values[at].as_py())
