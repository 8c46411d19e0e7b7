"""Add new groups to a plan without moving the old ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, sum_by_code
from dasksplit._base.errors import SplitError
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import grown_table
from dasksplit._counting.links import CountLinks
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.linked import with_linked_groups
from dasksplit._engine.source import Source
from dasksplit._keys.canonical import Keys
from dasksplit._keys.links import Links
from dasksplit._keys.table import KeyTable
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.linked import LinkedLocator, joins_folds, through_links
from dasksplit._rules.locators import GroupLocator, HashLocator
from dasksplit._rules.over_time import CutoffLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import KFolds, Parts
from dasksplit._rules.solution import Solution
from dasksplit._solvers.balance import balance, warn_if_off


def extended(solution: Solution, source: Source, *, adding: bool = False) -> Solution:
    """Return a solution that also covers the groups of `source`.

    With `adding`, the source holds only rows that come on top of the planned ones. A rule that has
    no table to extend is then kept as it is, and refuses at write time what it cannot place.
    """
    outer, scheme = solution.rule.locators[0], solution.rule.scheme
    locator = outer.inner if isinstance(outer, LinkedLocator) else outer
    if isinstance(locator, HashLocator):
        return solution
    if not (
        solution.groups
        and isinstance(locator, GroupLocator)
        and isinstance(scheme, KFolds | Parts)
        and isinstance(scheme.dealer, TableDealer)
    ):
        if adding and not isinstance(locator, CutoffLocator):
            return replace(solution, data="")
        raise SplitError(
            f"A plan of {solution.splitter} cannot be extended; only group k-fold and grouped "
            "Holdout plans can. Plan again on the new data."
        )

    check_versions()
    data = "" if adding else source.identity(outer.required)
    keys, piles, links = locator.table.keys, scheme.dealer.table, None
    if isinstance(outer, LinkedLocator):
        counting = CountLinks(outer.links.linked)
        apart = outer.sides if outer.conflicts == "drop" else None
        linking = counting.finish(source.totals(counting)[0], outer.links, apart)
        links = linking.links
        keys, piles = _renumbered(keys, piles, outer.links, links)
        source = with_linked_groups(source, links)
        if not adding:
            linking.warn_if_lopsided()
    grown = _with_groups(
        solution, scheme, replace(locator, table=KeyTable(keys)), piles, source, adding
    )
    rule = through_links(grown.rule, links) if links else grown.rule
    return replace(grown, rule=rule, data=data)


def _renumbered(keys: Keys, piles: Array, old: Links, new: Links) -> tuple[Keys, Array]:
    """Give linked groups their new numbers. Groups that are now one must have the same piles."""
    numbers = np.full(old.n_groups + 1, new.n_groups)  # The last stands for rows of no value.
    columns = zip(old.tables, old.groups, new.tables, new.groups, strict=True)
    for values, groups, table, new_groups in columns:
        if len(values):
            numbers[groups] = new_groups[table.find(values.keys)]
    distinct, first, codes = np.unique(
        numbers[np.asarray(keys[0].fill_null(old.n_groups))], return_index=True, return_inverse=True
    )
    torn = (piles != piles[:, first[codes]]).any(axis=0)
    if torn.any():
        pair = [keys[0][at].as_py() for at in (first[codes[torn.argmax()]], torn.argmax())]
        raise joins_folds(" and ".join(f"that of {old.example(group)}" for group in pair))
    return [pa.array(distinct, mask=distinct == new.n_groups)], piles[:, first]


def _with_groups(
    solution: Solution,
    scheme: KFolds | Parts,
    locator: GroupLocator,
    old_piles: Array,
    source: Source,
    adding: bool,
) -> Solution:
    counting = CountGroups(locator.columns, locator.missing, solution.labels)
    (total,) = source.totals(counting)
    if adding and not total.by_class and not (total.null_rows and locator.missing == "error"):
        dealer = TableDealer(old_piles)  # Every new row is left out.
        return replace(solution, rule=Rule.of(replace(scheme, dealer=dealer), locator))
    summary = counting.finish(total)
    known, found = locator.table, summary.locator.table
    table = grown_table(known, found)
    measures = list(dict.fromkeys(solution.measures * adding + summary.measures))
    weights = np.zeros((len(table), len(measures)), np.int64)
    columns = [measures.index(measure) for measure in summary.measures]
    weights[table.find(found.keys)[:, None], columns] = summary.weights
    old = table.find(known.keys)
    new = np.setdiff1d(np.arange(len(table)), old, assume_unique=True)

    shares = scheme.shares if isinstance(scheme, Parts) else [1 / scheme.n_folds] * scheme.n_folds
    groups = measures.index("groups")
    sizes = np.zeros((len(old_piles), len(shares), len(measures)), np.int64)
    if adding and solution.sizes is not None:
        sizes[:, :, : len(solution.measures)] = solution.sizes
        sizes[:, :, groups], weights[:, groups] = 0, 1
    rng = np.random.RandomState(solution.seed or 0)
    piles = np.empty((len(old_piles), len(table)), old_piles.dtype)
    piles[:, old] = old_piles
    for draw, held in zip(piles, sizes, strict=True):
        held += sum_by_code(draw[old], weights[old], len(shares))
        if len(new):
            counts, settled = (np.delete(each, groups, axis=1) for each in (weights[new], held))
            draw[new] = balance(counts, shares, rng, settled)
            held += sum_by_code(draw[new], weights[new], len(shares))

    if isinstance(scheme, Parts):
        warn_if_off(scheme.names, shares, sizes[0], measures)
    dropping = summary.locator.dropping_labels or (locator.dropping_labels if adding else None)
    grown = replace(locator, table=table, dropping_labels=dropping)
    return replace(
        solution,
        rule=Rule.of(replace(scheme, dealer=TableDealer(piles)), grown),
        measures=measures,
        sizes=sizes,
        dropped_rows=summary.dropped_rows + solution.dropped_rows * adding,
    )
