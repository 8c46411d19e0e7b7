"""Choose the columns to compare rows by, and report the rows that are on several sides."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from math import comb
from typing import Any, NamedTuple

import numpy as np

from dasksplit._audit.report import AuditReport, plain
from dasksplit._audit.request import AuditRequest
from dasksplit._audit.rows.buckets import Matches
from dasksplit._audit.rows.markers import ListFewValues, is_named_fold, marker_columns
from dasksplit._audit.rows.scanning import scan_sides
from dasksplit._audit.rows.spellings import (
    SampleFractions,
    parsed_columns,
    unlike_spellings,
)
from dasksplit._base.errors import SplitError, listed, unknown_column
from dasksplit._columns.blocks import Block
from dasksplit._columns.key import input_columns
from dasksplit._counting.aggregation import Aggregations
from dasksplit._digests.column_types import clashes, common_forms
from dasksplit._digests.rows import Digester, stored_values
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph

# A stored index without a name only numbers the rows, and would make them all differ.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")
# Rows count as copies if they match this many times more often across sides than within one.
_BEYOND_CHANCE = 3


class Compared(NamedTuple):
    """How the rows were compared, and the totals of the other checks' aggregations by side."""

    columns: list[Hashable]
    digester: Digester
    totals: list[dict[str, Any]]


def compare_rows(
    sides: Mapping[str, Source],
    request: AuditRequest,
    kept: list[Hashable],
    aggregations: Aggregations,
    report: AuditReport,
) -> Compared:
    """Count each side's rows and the rows that are on several sides, and add both to `report`.

    The `aggregations` of the other checks run in the same pass.

    A column that only marks a row's side is left out of the comparison, unless it is in `kept`.
    """
    columns = _common_columns(sides, request["ignore"], report)
    columns = _without_folds(columns, [n for n in columns if is_named_fold(n)], kept, report)
    listing = ListFewValues([name for name in columns if name not in kept])
    parsed = parsed_columns(sides, columns, input_columns(request["groups"] + request["within"]))
    digester = Digester({}, parsed)
    findings = scan_sides(
        sides, columns, digester, [*aggregations, SampleFractions(columns), listing]
    )
    found = {name: findings.sides[at] for at, name in enumerate(sides)}
    report.rows = {name: side.rows for name, side in found.items()}

    few = {name: side.parts[-1] for name, side in found.items() if side.rows}
    markers, possible_markers = marker_columns(few, sum(report.rows.values()))
    compared = _without_folds(columns, markers, kept, report)
    types = {name: side.types for name, side in found.items()}
    digester, matches = Digester(common_forms(types, parsed), parsed), findings.matches
    if digester.forms or compared != columns:
        matches = scan_sides(sides, compared, digester).matches
    fractions = {name: side.parts[-2] for name, side in found.items()}
    unlike = clashes(types, parsed) | unlike_spellings(sides, compared, fractions)
    possible_markers = [name for name in possible_markers if name not in unlike]
    rest = [name for name in compared if name not in possible_markers]
    if rest != compared and not all(name in kept for name in rest):
        without = scan_sides(sides, rest, digester).matches
        if _exceeds_chance(without, matches, list(report.rows.values())):
            compared, matches = _without_folds(compared, possible_markers, kept, report), without
    if clashing := {name: text for name, text in unlike.items() if name in compared}:
        _settle_clashes(sides, compared, digester, clashing, matches, report)

    report.identical_rows = matches.count
    report.row_examples = _examples(sides, compared, digester, matches)
    parts = [{n: side.parts[at] for n, side in found.items()} for at in range(len(aggregations))]
    return Compared(compared, digester, parts)


def _exceeds_chance(without: Matches, with_all: Matches, rows: list[int]) -> bool:
    """Tell whether the extra matches found without some columns are copies, and not chance.

    If a column of real data is left out, such as the day of a sale, some rows match by chance.
    Chance matches are as frequent within a side as across sides. Leaked copies are more frequent
    across sides.
    """
    within = sum(comb(count, 2) for count in rows)
    across = comb(sum(rows), 2) - within
    new_across = without.pairs_across - with_all.pairs_across
    new_within = without.pairs_within - with_all.pairs_within
    return new_across * within > _BEYOND_CHANCE * new_within * across


def _common_columns(
    sides: Mapping[str, Source], ignore: list[Hashable], report: AuditReport
) -> list[Hashable]:
    """Return the columns that all sides have, except ignored ones and an unnamed index."""
    every = list(dict.fromkeys(name for side in sides.values() for name in side.stored_columns))
    for name in ignore:
        if name not in every:
            raise unknown_column(name, every)
    wanted = [n for n in every if n not in ignore and not UNNAMED_INDEX.fullmatch(str(n))]
    shared = set(wanted).intersection(*(side.stored_columns for side in sides.values()))
    if not shared:
        beside = " other than those in ignore" if ignore else ""
        raise SplitError(
            f"The sides have no column in common{beside}, so their rows cannot be compared."
        )
    if odd := [name for name in wanted if name not in shared]:
        report.warnings.append(f"Rows were compared without {listed(odd)}, which some sides lack.")
    return [name for name in wanted if name in shared]


def _without_folds(
    columns: list[Hashable], folds: list[Hashable], kept: list[Hashable], report: AuditReport
) -> list[Hashable]:
    """Leave out the columns that seem to mark the side, and warn that they were left out."""
    folds = [name for name in folds if name not in kept]
    rest = [name for name in columns if name not in folds]
    # If only keys, labels and times would remain, keep all columns. The other checks already cover
    # those.
    if not folds or all(name in kept for name in rest):
        return columns
    report.warnings.append(
        f"Rows were compared without {listed(folds)}, which seems to mark their side. If it is "
        "data that the sides were split by, pass it as groups (--groups)."
    )
    return rest


def _settle_clashes(
    sides: Mapping[str, Source],
    columns: list[Hashable],
    digester: Digester,
    clashing: dict[Hashable, str],
    matches: Matches,
    report: AuditReport,
) -> None:
    """Handle columns whose type or spelling differs between sides.

    Warn if the verdict does not depend on those columns, and raise if it does.
    """
    found = ". ".join(clashing.values())
    if matches.count:
        report.warnings.append(f"{found}, so more rows may be identical than were found.")
        return
    rest = [name for name in columns if name not in clashing]
    if not rest or scan_sides(sides, rest, digester).matches.count:
        raise SplitError(
            f"{found}, so it cannot be compared, and no other column tells all rows apart. Give it "
            "one form, or leave it out with ignore=[...] (--ignore)."
        )
    report.warnings.append(f"{found}, so it was not compared. The rows differ in other columns.")


def _examples(
    sides: Mapping[str, Source], columns: list[Hashable], digester: Digester, matches: Matches
) -> list[dict[str, Any]]:
    """Fetch the values of a few identical rows, by reading again the tasks that had them."""
    if not matches.examples:
        return []
    names, wanted = list(sides), [match.digest for match in matches.examples]
    graph: Graph = {}
    keys: list[Any] = []
    for side in {match.sides[0] for match in matches.examples}:
        fetch = partial(_fetch, columns, digester, wanted)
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
    columns: list[Hashable],
    digester: Digester,
    wanted: list[int],
    blocks: Iterable[Block],
    task: int,
) -> dict[int, dict[str, Any]]:
    """Return the values of the rows that have the wanted digests."""
    rows: dict[int, dict[str, Any]] = {}
    for block in blocks:
        digests = digester.fresh().rows(block, columns)[0]
        for digest in wanted:
            for at in np.flatnonzero(digests == np.uint64(digest))[:1].tolist():
                rows[digest] = {str(name): _cell(block, name, at) for name in columns}
    return rows


def _cell(block: Block, name: Hashable, at: int) -> Any:
    values = stored_values(block, name)
    return plain(values[at] if isinstance(values, list) else values[at].as_py())
