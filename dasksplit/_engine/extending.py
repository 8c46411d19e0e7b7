"""Add new groups to a plan without moving the old ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dasksplit._core.arrays import sum_by_code
from dasksplit._core.binners import TableBinner
from dasksplit._core.errors import SplitError
from dasksplit._core.key_counts import KeyCounts
from dasksplit._core.key_table import KeyTable
from dasksplit._core.locators import GroupLocator, HashLocator
from dasksplit._core.record import Record
from dasksplit._core.rule import Rule, Solution
from dasksplit._core.schemes import KFolds, Parts
from dasksplit._core.solvers.balance import balance, warn_if_off
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.source import Source
from dasksplit._engine.survey import Survey


def extended(record: Record, source: Source) -> Record:
    """Return the record of a plan that also covers the groups of `source`."""
    locator, scheme = record.solution.rule.locator, record.solution.rule.scheme
    if isinstance(locator, HashLocator):
        return record
    if not (
        record.groups
        and isinstance(locator, GroupLocator)
        and isinstance(scheme, KFolds | Parts)
        and isinstance(scheme.binner, TableBinner)
    ):
        raise SplitError(
            f"A plan of {record.splitter} cannot be extended; only group k-fold and grouped "
            "Holdout plans can. Plan again on the new data."
        )

    check_versions()
    survey = Survey(source, [], record.groups, locator.missing)
    census = survey.count_groups(record.labels)
    known = KeyCounts(locator.table.keys, np.zeros(len(locator.table), np.int64))
    found = KeyCounts(census.locator.table.keys, census.rows)
    table = KeyTable(KeyCounts.merge([known, found]).in_order().keys)
    weights = np.zeros((len(table), len(census.measures)), np.int64)
    weights[table.find(found.keys)] = census.weights
    old = table.find(known.keys)
    new = np.setdiff1d(np.arange(len(table)), old, assume_unique=True)

    shares = scheme.shares if isinstance(scheme, Parts) else [1 / scheme.n_folds] * scheme.n_folds
    counts = np.delete(weights, census.measures.index("groups"), axis=1)
    rng = np.random.RandomState(record.seed or 0)
    bins = np.empty((len(scheme.binner.table), len(table)), scheme.binner.table.dtype)
    bins[:, old] = scheme.binner.table
    for draw in bins if len(new) else ():
        settled = sum_by_code(draw[old], counts[old], len(shares))
        draw[new] = balance(counts[new], shares, rng, settled)

    rule = Rule(replace(census.locator, table=table), replace(scheme, binner=TableBinner(bins)))
    sizes = np.stack([sum_by_code(draw, weights, len(shares)) for draw in bins])
    if isinstance(scheme, Parts):
        warn_if_off(scheme.names, shares, sizes[0], census.measures)
    return replace(
        record,
        solution=Solution(rule, census.measures, sizes),
        dropped_rows=survey.dropped_rows,
        data=source.identity(source.reading(rule, [], "error").required),
    )
