"""Helpers that turn a solver's piles into a `Solution`, and that choose how to shuffle rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dasksplit._base.arrays import Array, code_type, sum_by_code
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import refuse_large_table, setting
from dasksplit._counting.groups import GroupSummary
from dasksplit._counting.rows import RowSummary
from dasksplit._rules.dealers import Dealer, QuotaDealer, TableDealer
from dasksplit._rules.schemes import Scheme
from dasksplit._rules.solution import Solution
from dasksplit._solvers.multilabel import deal_rows
from dasksplit._splitters.arguments import draw_seed, warn_of_rare_labels
from dasksplit._splitters.data import DataToSplit

USE_KEYED = 'Pass permutation="keyed" (--permutation keyed)'


def table_dealer(
    draw: Callable[[], Array], n_draws: int, n_units: int, n_piles: int, fix: str
) -> TableDealer:
    """Call `draw` once for each draw, and store the piles in a `TableDealer`.

    `fix` is the advice that the error gives if the table would be too large.
    """
    kind = code_type(n_piles)
    what = f"A table of {n_draws:,} draws of {n_units:,}"
    refuse_large_table(n_draws * n_units * kind.itemsize, what, fix)
    table = np.empty((n_draws, n_units), kind)
    for row in table:
        row[:] = draw()
    return TableDealer(table)


def group_solution(
    summary: GroupSummary,
    draw: Callable[[], Array],
    scheme: Callable[[Dealer], Scheme],
    n_piles: int,
    n_draws: int = 1,
) -> Solution:
    """Build the solution of a split by groups. Each call of `draw` returns every group's pile."""
    dealer = table_dealer(draw, n_draws, len(summary), n_piles, "Ask for fewer splits")
    weights = summary.weights
    sizes = np.stack([sum_by_code(piles, weights, n_piles) for piles in dealer.table])
    return summary.solution(scheme(dealer), sizes)


def label_dealer(
    summary: RowSummary, sizes: Array, n_draws: int, rng: np.random.RandomState | None
) -> QuotaDealer:
    """Deal rows that have several labels to piles of these sizes. Without `rng`, do not shuffle."""
    combinations = summary.class_rows
    refuse_large_table(
        8 * n_draws * len(combinations) * len(sizes),
        f"A table of {n_draws:,} draws of {len(combinations):,} combinations of labels",
        "Ask for fewer splits",
    )
    label_rows = combinations @ summary.label_matrix
    warn_of_rare_labels(int(np.count_nonzero(sizes)), label_rows, summary.class_names, "rows")
    chance = rng or np.random.RandomState(0)
    quotas = [deal_rows(summary.label_matrix, combinations, sizes, chance) for _ in range(n_draws)]
    return QuotaDealer(np.stack(quotas), None if rng is None else draw_seed(rng))


def check_permutation(permutation: str) -> str:
    """Check the `permutation` argument."""
    if permutation not in ("auto", "sklearn", "keyed"):
        raise SplitError(f'permutation must be "auto", "sklearn" or "keyed", not {permutation!r}.')
    return permutation


def choose_permutation(permutation: str, data: DataToSplit, rows: int) -> str:
    """Resolve "auto" to "sklearn" or "keyed".

    Data in memory always gets "sklearn", since its permutation will fit in memory too.
    """
    if permutation != "auto":
        return permutation
    fits = data.source.in_memory or rows <= setting("max-sklearn-rows")
    return "sklearn" if fits else "keyed"
