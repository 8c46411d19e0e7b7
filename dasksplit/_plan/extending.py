"""Add new groups to a plan without moving the old ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dasksplit._base.arrays import sum_by_code
from dasksplit._base.errors import SplitError
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.source import Source
from dasksplit._keys.table import KeyTable
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import GroupLocator, HashLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import KFolds, Parts
from dasksplit._rules.solution import Solution
from dasksplit._solvers.balance import balance, warn_if_off


def extended(solution: Solution, source: Source) -> Solution:
    """Return a solution that also covers the groups of `source`."""
    locator, scheme = solution.rule.locators[0], solution.rule.scheme
    if isinstance(locator, HashLocator):
        return solution
    if not (
        solution.groups
        and isinstance(locator, GroupLocator)
        and isinstance(scheme, KFolds | Parts)
        and isinstance(scheme.dealer, TableDealer)
    ):
        raise SplitError(
            f"A plan of {solution.splitter} cannot be extended; only group k-fold and grouped "
            "Holdout plans can. Plan again on the new data."
        )

    check_versions()
    summary = source.count(CountGroups(solution.groups, locator.missing, solution.labels))
    known = KeyCounts(locator.table.keys, np.zeros(len(locator.table), np.int64))
    found = KeyCounts(summary.locator.table.keys, summary.rows)
    table = KeyTable(KeyCounts.merge([known, found]).in_order().keys)
    weights = np.zeros((len(table), len(summary.measures)), np.int64)
    weights[table.find(found.keys)] = summary.weights
    old = table.find(known.keys)
    new = np.setdiff1d(np.arange(len(table)), old, assume_unique=True)

    shares = scheme.shares if isinstance(scheme, Parts) else [1 / scheme.n_folds] * scheme.n_folds
    counts = np.delete(weights, summary.measures.index("groups"), axis=1)
    rng = np.random.RandomState(solution.seed or 0)
    piles = np.empty((len(scheme.dealer.table), len(table)), scheme.dealer.table.dtype)
    piles[:, old] = scheme.dealer.table
    for draw in piles if len(new) else ():
        settled = sum_by_code(draw[old], counts[old], len(shares))
        draw[new] = balance(counts[new], shares, rng, settled)

    rule = Rule.of(
        replace(scheme, dealer=TableDealer(piles)), replace(summary.locator, table=table)
    )
    sizes = np.stack([sum_by_code(draw, weights, len(shares)) for draw in piles])
    if isinstance(scheme, Parts):
        warn_if_off(scheme.names, shares, sizes[0], summary.measures)
    return replace(
        solution,
        rule=rule,
        measures=summary.measures,
        sizes=sizes,
        dropped_rows=summary.dropped_rows,
        data=source.identity(solution.groups),
    )
