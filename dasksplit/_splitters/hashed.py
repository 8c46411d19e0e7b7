"""Assign folds by a hash of the group key, so that a group keeps its fold as the data grows."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from math import ceil

import numpy as np

from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.key_kinds import key_kind
from dasksplit._rules.dealers import HashDealer
from dasksplit._rules.locators import HashLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import KFolds, Scheme
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.in_memory import located_rows
from dasksplit._splitters.nested_hashes import refuse_same_hash

_MOST_FOLDS = 1_000_000


class HashKFold(Splitter):
    """K-fold cross-validation that assigns each group to a fold by a fixed hash of its key.

    It needs no pass to count the groups, and it stores no table of them. A key keeps its fold
    across appends, machines, versions and storage types. The folds are equal in size only on
    average, so a fold can be empty if there are few groups.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, from 2 to 1,000,000.
    salt : int, default 0
        A number mixed into the hash, so that each value gives an independent set of folds.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.HashKFold(2).split(range(4), groups=list("abca"))]
    [[1, 2], [0, 3]]
    """

    _groups = "required"
    _counts_groups = False

    def __init__(self, n_splits: int = 5, *, salt: int = 0) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.salt = whole_number("salt", salt, 0)
        if self.n_splits > _MOST_FOLDS or self.salt >= 2**64:
            raise SplitError(f"n_splits must be at most {_MOST_FOLDS:,}, and salt below 2**64.")

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        scheme = KFolds(hash_dealer([Fraction(1)] * self.n_splits), self.n_splits)
        return hash_solution(scheme, data, self.salt)


def hash_dealer(shares: Sequence[Fraction]) -> HashDealer:
    """Return a dealer that divides the range of 64-bit hashes in proportion to the shares."""
    ends = list(accumulate(shares))
    return HashDealer(np.array([ceil(end / ends[-1] * 2**64) for end in ends[:-1]], np.uint64))


def hash_solution(scheme: Scheme, data: DataToSplit, salt: int) -> Solution:
    """Build the solution that applies a scheme to the hashes of the group keys."""
    locator = HashLocator(data.groups, salt, data.missing)
    solution = Solution(Rule.of(scheme, locator), [], None)
    solution.note({"whole_suffix": ""})
    refuse_same_hash(locator, data)
    if data.is_arrays:
        folds = solution.rule.fold_codes(located_rows(data, solution.rule).units)
        if len(np.unique(folds)) < len(scheme.folds or ()):
            warn(
                "Some folds are empty, since there are few groups. Use GroupKFold, which counts "
                "the groups and fills every fold."
            )
    else:
        solution.note({"key_kinds": list(map(key_kind, data.source.key_types(data.groups)))})
    return solution
