"""Write the folds of a plan, with the plan beside them."""

from __future__ import annotations

from functools import partial
from typing import Any

from dasksplit._base.errors import SplitError
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._output.writer import WriteOptions, chosen_folds, write_output
from dasksplit._plan import file as plan_file
from dasksplit._plan.appending import append_by_plan
from dasksplit._rules.solution import Solution
from dasksplit._storage.paths import FsPath


def write_plan(
    solution: Solution,
    rule: Broadcast,
    source: Source,
    out: FsPath,
    *,
    column: str,
    overwrite: bool,
    unseen: str,
    format: str | None,
    append: bool,
    only: Any,
) -> None:
    """Do the work of `Plan.write`."""
    if append and overwrite:
        raise SplitError("Pass append=True (--append) or overwrite=True (--overwrite), not both.")
    options = WriteOptions(column, unseen, format, chosen_folds(solution.rule, only))
    if append:
        append_by_plan(solution, source, out, options)
    else:
        encode = partial(plan_file.encode, solution)
        write_output(solution, encode, rule, source, out, options, overwrite)
