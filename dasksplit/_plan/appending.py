"""Choose the plan for an append, and extend it with the groups that the new rows bring."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._columns.canonical import canonical
from dasksplit._columns.whole_numbers import suffixes_in
from dasksplit._engine.source import Source
from dasksplit._output.appending import append_output
from dasksplit._output.held_rows import open_all_files, open_first_file
from dasksplit._output.journal import HeldOutput, open_for_append
from dasksplit._output.writer import WriteOptions
from dasksplit._plan import first_periods
from dasksplit._plan.extending import extended
from dasksplit._plan.late_copies import with_late_copies
from dasksplit._plan.renaming import with_key
from dasksplit._plan_file import archive as plan_file
from dasksplit._plan_file import codec
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._storage.layout import PLAN
from dasksplit._storage.paths import FsPath
from dasksplit._text.key import near_copy_keys


def append_by_plan(given: Solution, source: Source, out: FsPath, options: WriteOptions) -> None:
    """Append a source to an output, using the plan that is stored in that output.

    The `given` plan must agree with the stored one. If it is an extension of the stored plan, its
    rule is used instead.
    """
    held = open_for_append(out)
    solution = plan_file.decode(held.plan, out / PLAN)
    if reason := solution.rule.locators[0].why_no_new_rows:
        raise SplitError(f"{out} {reason.format(splitter=solution.splitter)}")
    planned_missing = solution.rule.locators[0].missing
    rule = given.rule.handling(planned_missing, "error")
    if not _covers(solution.rule, rule):
        if not _covers(rule, solution.rule):
            raise SplitError(
                f"This plan gives other folds than the plan stored in {out}, {solution.splitter}. "
                "Use the stored plan, with load_plan(out).write(...) (--append and no --plan)."
            )
        # The given plan extends the stored one. Its user may already rely on the folds that it gave
        # to new groups, so keep them.
        solution = replace(solution, rule=rule)
    _learn_whole_suffix(solution, held)
    solution = _handling(solution, options.missing, options.conflicts)

    def grow(new: Source) -> Solution:
        # A plan by hash has no unseen keys, so it must find the late copies in any case.
        if options.unseen == "drop" and not solution.rule.by_hash:
            grown = solution
        elif first_periods.tests_new_groups(solution.rule):
            grown = with_late_copies(solution, new, partial(_held_rows, held))
            grown = replace(grown, rule=first_periods.with_first_periods(grown.rule, new))
        else:
            grown = extended(solution, new, partial(_held_rows, held))
        # After an append, the sizes match no single input, so no write is checked against them.
        return _handling(replace(grown, data=""), options.missing, options.conflicts)

    def encode(grown: Solution) -> bytes:
        # If rows with null keys were written, the stored plan must treat null as a group.
        missing = "group" if options.missing == "group" else planned_missing
        return plan_file.encode(_handling(grown, missing, "error"))

    append_output(held, source, solution, options, grow, encode)


def _held_rows(held: HeldOutput) -> Source:
    if held.manifest["only"]:
        raise SplitError(
            f"{held.location} holds only some folds, so new texts cannot be compared with all "
            "planned ones. Split all the data again."
        )
    return open_all_files(held.location, held.manifest)


def _handling(solution: Solution, missing: str | None, conflicts: str) -> Solution:
    return replace(solution, rule=solution.rule.handling(missing, conflicts))


def _learn_whole_suffix(solution: Solution, held: HeldOutput) -> None:
    """Tell a hash plan whether its output writes whole numbers as "7" or as "7.0".

    Older plans did not record this, so it is read from the output's first file.
    """
    by_hash = solution.rule.by_hash
    if by_hash is None or by_hash.whole_suffix is not None:
        return
    first = open_first_file(held.location, held.manifest, None)
    if texts := first.text_columns(by_hash.columns):
        found = {s for column in first.sample(texts) for s in suffixes_in(canonical(column))}
        if len(found) < 2:
            solution.note({"whole_suffix": next(iter(found), "")})


def _covers(rule: Rule, other: Rule) -> bool:
    """Tell whether `rule` gives the same role as `other` to every row that `other` knows."""
    if _packed(rule) == _packed(other):
        return True
    if rule.by_hash and other.by_hash:  # Appends add to the near copies that a key knows.
        return _packed(_without_copies(rule)) == _packed(_without_copies(other))
    if (rule.scheme.n_splits, rule.scheme.folds) != (other.scheme.n_splits, other.scheme.folds):
        return False
    if all(map(first_periods.tests_new_groups, (rule, other))):
        times, other_times = (_packed(first_periods.by_time_alone(r)) for r in (rule, other))
        return times == other_times and first_periods.knows_first_periods(rule, other)
    if len(rule.locators) != 1 or len(other.locators) != 1:
        return False
    ours, theirs = rule.locators[0], other.locators[0]
    listing = theirs.key_listing()
    if listing is None or (ours.group_key, ours.unit) != (theirs.group_key, theirs.unit):
        return False
    found, own = {ours.unit: ours.find_units(listing.keys)}, {theirs.unit: listing.units}
    if found[ours.unit].min() < 0:
        return False
    if rule.scheme.folds is not None:
        return np.array_equal(rule.fold_codes(found), other.fold_codes(own))
    splits = range(rule.scheme.n_splits)
    return all(np.array_equal(rule.roles(found, at), other.roles(own, at)) for at in splits)


def _without_copies(rule: Rule) -> Rule:
    for key in near_copy_keys(rule.locators[0].group_key):
        rule = with_key(rule, key, replace(key, copies=None, originals=None))
    return rule


def _packed(rule: Rule) -> object:
    """Return a rule in its serialized form, which can be compared for equality."""
    members: dict[str, bytes] = {}
    return codec.pack(rule, members), members
