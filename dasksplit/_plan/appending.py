"""Decide by which plan rows are appended to an output."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._engine.source import Source
from dasksplit._output.appending import append_output
from dasksplit._output.journal import open_for_append
from dasksplit._output.writer import WriteOptions
from dasksplit._plan import codec, first_periods
from dasksplit._plan import file as plan_file
from dasksplit._plan.extending import extended
from dasksplit._rules.linked import LinkedLocator
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.over_time import CutoffLocator
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._storage.layout import PLAN
from dasksplit._storage.paths import FsPath


def append_by_plan(given: Solution, source: Source, out: FsPath, options: WriteOptions) -> None:
    """Append a source by the output's plan, with which the given one must agree."""
    held = open_for_append(out)
    solution = plan_file.decode(held.plan, out / PLAN)
    if solution.rule.locator(PositionLocator):
        raise SplitError(
            f"{out} was split by row position ({solution.splitter}), which has no place for new "
            "rows. Split all the data again, or by a key, as GroupKFold and HashKFold do."
        )
    first = solution.rule.locators[0]
    if isinstance(first.inner if isinstance(first, LinkedLocator) else first, CutoffLocator):
        raise SplitError(
            f"{out} holds out each group's last rows ({solution.splitter}), and new rows change "
            "which those are. Split all the data again."
        )
    if _covers(given.rule, solution.rule) and not _covers(solution.rule, given.rule):
        # It was extended, and has told its user the folds of new groups.
        solution = replace(solution, rule=given.rule)
    elif not _covers(solution.rule, given.rule):
        raise SplitError(
            f"This plan gives other folds than the one that {out} holds, {solution.splitter}. "
            "Append by that one: load_plan(out).write(...), or leave out --plan."
        )

    def grow(new: Source) -> Solution:
        if options.unseen == "drop":
            return solution
        # No one table has the sizes of the sum.
        if first_periods.tests_new_groups(solution.rule):
            rule = first_periods.with_first_periods(solution.rule, new)
            return replace(solution, rule=rule, data="")
        return replace(extended(solution, new, adding=True), data="")

    append_output(held, source, solution.rule, options, grow, plan_file.encode)


def _covers(rule: Rule, other: Rule) -> bool:
    """Tell whether a rule gives the same roles as another to all rows that the other knows."""
    if _packed(rule) == _packed(other):
        return True
    if (rule.scheme.n_splits, rule.scheme.folds) != (other.scheme.n_splits, other.scheme.folds):
        return False
    if all(map(first_periods.tests_new_groups, (rule, other))):
        times, other_times = (_packed(first_periods.by_time_alone(r)) for r in (rule, other))
        return times == other_times and first_periods.knows_first_periods(rule, other)
    if len(rule.locators) != 1 or len(other.locators) != 1:
        return False
    ours, theirs = rule.locators[0], other.locators[0]
    if ours.required != theirs.required:
        return False
    if isinstance(ours, LinkedLocator) and isinstance(theirs, LinkedLocator):
        return _covers_links(ours, theirs)
    if not (isinstance(ours, GroupLocator) and isinstance(theirs, GroupLocator)):
        return False
    found = {ours.unit: ours.table.find(theirs.table.keys)}
    own = {theirs.unit: np.arange(len(theirs.table))}
    if found[ours.unit].min() < 0:
        return False
    if rule.scheme.folds is not None:
        return np.array_equal(rule.fold_codes(found), other.fold_codes(own))
    splits = range(rule.scheme.n_splits)
    return all(np.array_equal(rule.roles(found, at), other.roles(own, at)) for at in splits)


def _covers_links(ours: LinkedLocator, theirs: LinkedLocator) -> bool:
    if ours.piles is None or theirs.piles is None:
        return False
    for at, values in enumerate(theirs.links.tables):
        if not len(values):
            continue
        table, groups = ours.links.tables[at], ours.links.groups[at]
        if not len(table) or (found := table.find(values.keys)).min() < 0:
            return False
        if (ours.piles[:, groups[found]] != theirs.piles[:, theirs.links.groups[at]]).any():
            return False
    return True


def _packed(rule: Rule) -> object:
    members: dict[str, bytes] = {}
    return codec.pack(rule, members), members
