"""Steps from a solver's answer to a solution, which several families share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate
from math import ceil

import numpy as np

from dasksplit._core.arrays import Array, code_type, sum_by_code
from dasksplit._core.binners import Binner, HashBinner, TableBinner
from dasksplit._core.census import GroupCensus
from dasksplit._core.errors import SplitError
from dasksplit._core.rule import Rule, Solution
from dasksplit._core.schemes import Scheme
from dasksplit._engine.config import refuse_large_table, setting
from dasksplit._engine.source import MemorySource
from dasksplit._engine.survey import Survey

USE_KEYED = 'Pass permutation="keyed"'


def table_binner(
    draw: Callable[[], Array], n_draws: int, n_units: int, n_bins: int, fix: str
) -> TableBinner:
    """Store the bins of each draw."""
    kind = code_type(n_bins)
    what = f"A table of {n_draws:,} draws of {n_units:,}"
    refuse_large_table(n_draws * n_units * kind.itemsize, what, fix)
    table = np.empty((n_draws, n_units), kind)
    for row in table:
        row[:] = draw()
    return TableBinner(table)


def group_solution(
    census: GroupCensus,
    draw: Callable[[], Array],
    scheme: Callable[[Binner], Scheme],
    n_bins: int,
    n_draws: int = 1,
) -> Solution:
    """Make the solution in which `draw` gives each group's bin."""
    binner = table_binner(draw, n_draws, len(census), n_bins, "Ask for fewer splits")
    weights = census.weights
    sizes = np.stack([sum_by_code(bins, weights, n_bins) for bins in binner.table])
    return Solution(Rule(census.locator, scheme(binner)), census.measures, sizes)


def hash_binner(shares: Sequence[Fraction]) -> HashBinner:
    """Cut the range of hashes in exact proportions."""
    ends = list(accumulate(shares))
    return HashBinner(np.array([ceil(end / ends[-1] * 2**64) for end in ends[:-1]], np.uint64))


def check_permutation(permutation: str) -> str:
    """Check the `permutation` argument."""
    if permutation not in ("auto", "sklearn", "keyed"):
        raise SplitError(f'permutation must be "auto", "sklearn" or "keyed", not {permutation!r}.')
    return permutation


def choose_permutation(permutation: str, survey: Survey, rows: int) -> str:
    """Resolve "auto". Data in memory has shown that it fits, and gets scikit-learn's rows."""
    if permutation != "auto":
        return permutation
    fits = isinstance(survey.source, MemorySource) or rows <= setting("max-sklearn-rows")
    return "sklearn" if fits else "keyed"
