"""Add new groups to a plan, without moving existing groups to other folds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dasksplit._base.arrays import sum_by_code
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.key import keys_among
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import grown_table
from dasksplit._engine.source import Source
from dasksplit._plan.late_copies import with_late_copies
from dasksplit._rules.locators import Regrouping
from dasksplit._rules.narrowed import TrainFiltered
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._solvers.balance import balance, warn_if_off
from dasksplit._solvers.multilabel import deal_groups


def extended(solution: Solution, source: Source, held: Callable[[], Source] | None) -> Solution:
    """Return a solution that also covers the groups of `source`.

    Without `held`, the source is the whole data as it is now. In an append it has only the new
    rows, and `held` opens the planned ones. In that case a rule without a table of groups is kept
    unchanged, and the write raises on any row that the rule cannot place.
    """
    solution, adding = with_late_copies(solution, source, held), held is not None
    locator, scheme = solution.rule.locators[0], solution.rule.scheme
    if locator.takes_any_key:
        return solution
    if isinstance(scheme, TrainFiltered) and locator.group_table:  # The key adds its filter again.
        locator, scheme = locator.group_table, scheme.inner
        solution = replace(solution, rule=Rule.of(scheme, locator))
    piles, shares = scheme.pile_table, scheme.pile_shares
    can_grow = solution.groups and piles is not None and shares is not None
    regrouping = locator.regroup(source, np.asarray(piles), adding=adding) if can_grow else None
    if regrouping is None:
        if adding:
            return replace(solution, data="")
        raise SplitError(
            f"A plan of {solution.splitter} cannot be extended; only group k-fold and grouped "
            "Holdout plans can. Plan again on the new data."
        )
    grown = _with_groups(solution, regrouping, source, adding)
    grown.rule.drops_conflicts = solution.rule.drops_conflicts
    grown.data = "" if adding else source.identity(locator.required)
    for key in keys_among(regrouping.groups.columns):
        key.finish_plan(grown, source)
    return grown


def _counted_rows(rule: Rule, select: Callable[[Block], Block] | None, block: Block) -> Block:
    kept = rule.without_conflicts(block)
    block = block if kept is None else block.take(kept)
    return select(block) if select else block


def _with_groups(
    solution: Solution, regrouping: Regrouping, source: Source, adding: bool
) -> Solution:
    """Count the source's groups, and assign the new ones so that the folds stay balanced."""
    scheme, (locator, old_piles, select) = solution.rule.scheme, regrouping
    selecting = partial(_counted_rows, solution.rule, select)
    counting = CountGroups(locator.columns, locator.missing, solution.labels, selecting)
    (total,) = source.totals(counting)
    if adding and not total.by_class and not (total.null_rows and locator.missing == "error"):
        # All the new rows are dropped, so there are no groups to add.
        return replace(solution, rule=Rule.of(scheme.with_piles(old_piles), locator))
    summary = counting.finish(total)
    known, found = locator.table, summary.locator.table
    table = grown_table(known, found)
    measures = list(dict.fromkeys(solution.measures * adding + summary.measures))
    weights = np.zeros((len(table), len(measures)), np.int64)
    columns = [measures.index(measure) for measure in summary.measures]
    weights[table.find(found.keys)[:, None], columns] = summary.weights
    old = table.find(known.keys)
    new = np.setdiff1d(np.arange(len(table)), old, assume_unique=True)

    shares = scheme.pile_shares or []
    groups = measures.index("groups")
    sizes = np.zeros((len(old_piles), len(shares), len(measures)), np.int64)
    if adding and solution.sizes is not None:
        sizes[:, :, : len(solution.measures)] = solution.sizes
        sizes[:, :, groups], weights[:, groups] = 0, 1
    rng = np.random.RandomState(solution.seed or 0)
    piles = np.empty((len(old_piles), len(table)), old_piles.dtype)
    piles[:, old] = old_piles
    deal = deal_groups if solution.labels and solution.labels.several else balance
    for draw, held in zip(piles, sizes, strict=True):
        held += sum_by_code(draw[old], weights[old], len(shares))
        if len(new):
            counts, settled = (np.delete(each, groups, axis=1) for each in (weights[new], held))
            draw[new] = deal(counts, shares, rng, settled)
            held += sum_by_code(draw[new], weights[new], len(shares))

    if scheme.parts:
        warn_if_off(scheme.parts.names, shares, sizes[0], measures)
    dropping = summary.locator.dropping_labels or (locator.dropping_labels if adding else None)
    grown = replace(locator, table=table, dropping_labels=dropping)
    return replace(
        solution,
        rule=Rule.of(scheme.with_piles(piles), grown),
        measures=measures,
        sizes=sizes,
        dropped_rows=summary.dropped_rows + solution.dropped_rows * adding,
    )
