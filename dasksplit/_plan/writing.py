"""Write the folds of a plan, with the plan beside them."""

from __future__ import annotations

from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._output.writer import write_output
from dasksplit._plan import file as plan_file
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._storage.paths import FsPath


def write_plan(
    solution: Solution,
    rule: Broadcast[Rule],
    source: Source,
    out: FsPath,
    *,
    column: str,
    overwrite: bool,
    unseen: str,
    format: str | None,
) -> None:
    """Do the work of `Plan.write`."""
    write_output(
        solution,
        plan_file.encode(solution),
        rule,
        source,
        out,
        column=column,
        overwrite=overwrite,
        unseen=unseen,
        format=format,
    )
