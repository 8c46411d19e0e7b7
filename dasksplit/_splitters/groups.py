"""Splitters that keep each group on one side."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._counting.groups import GroupSummary
from dasksplit._rules.schemes import KFolds, LeaveOut, Samples
from dasksplit._rules.solution import Solution
from dasksplit._solvers.greedy import lightest_fold_first
from dasksplit._solvers.quotas import even_quotas, train_test_sizes
from dasksplit._solvers.shuffles import sample, sample_piles, shuffled_folds
from dasksplit._solvers.stratified_groups import stratified_folds
from dasksplit._splitters.arguments import (
    RandomState,
    check_class_groups,
    check_class_sizes,
    check_enough,
    check_shuffle,
    optional_bins,
    whole_number,
)
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_groups, read_labels, refuse_multi_output
from dasksplit._splitters.dealing import group_solution


class _GroupFolds(Splitter):
    _groups = "required"
    shuffle: bool
    n_repeats = 1

    def _count(self, data: DataToSplit) -> GroupSummary:
        return count_groups(data)

    def _deal(self, summary: GroupSummary, rng: np.random.RandomState) -> Array:
        if self.shuffle:
            return shuffled_folds(even_quotas(len(summary), self.n_splits), rng)
        return lightest_fold_first(summary.rows, self.n_splits)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = self._count(data)
        check_enough(self.n_splits, len(summary), "groups")
        return group_solution(
            summary,
            lambda: self._deal(summary, rng),
            lambda dealer: KFolds(dealer, self.n_splits, self.n_repeats),
            self.n_splits,
            self.n_repeats,
        )


class GroupKFold(_GroupFolds):
    """K folds of whole groups.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds.
    shuffle : bool, default False
        Shuffle before dealing. This evens out the folds' groups, and no longer their rows.
    random_state : int or RandomState, optional
        The seed.

    Examples
    --------
    >>> [test.tolist() for _, test in GroupKFold(2).split(range(5), groups=list("aabbc"))]
    [[2, 3, 4], [0, 1]]
    """

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.shuffle = check_shuffle(shuffle, random_state)
        self.random_state = random_state


class RepeatedGroupKFold(_GroupFolds):
    """A shuffled `GroupKFold`, several times over.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds.
    n_repeats : int, default 10
        The number of repeats.
    random_state : int or RandomState, optional
        The seed of the one random stream that the repeats share.
    """

    shuffle = True

    def __init__(
        self, n_splits: int = 5, n_repeats: int = 10, random_state: RandomState = None
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.n_repeats = whole_number("n_repeats", n_repeats, 1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds times the number of repeats."""
        return self.n_splits * self.n_repeats


class StratifiedGroupKFold(_GroupFolds):
    """K folds of whole groups, with the classes spread as evenly as the groups allow.

    Where scikit-learn leaves a fold empty, that fold gets one group here.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds.
    shuffle : bool, default False
        Shuffle groups that are equally lopsided.
    random_state : int or RandomState, optional
        The seed.
    bins : int, optional
        Stratify a numeric label by this many quantiles.
    """

    _labels = "required"

    def __init__(
        self,
        n_splits: int = 5,
        shuffle: bool = False,
        random_state: RandomState = None,
        *,
        bins: int | None = None,
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.shuffle = check_shuffle(shuffle, random_state)
        self.random_state = random_state
        self.bins = optional_bins(bins)

    def _count(self, data: DataToSplit) -> GroupSummary:
        refuse_multi_output(data)
        summary = count_groups(data, read_labels(data, self.bins))
        check_class_sizes(self.n_splits, summary.class_rows.sum(axis=0))
        if len(summary) >= self.n_splits:
            check_class_groups(self.n_splits, summary.class_rows, summary.class_names)
        return summary

    def _deal(self, summary: GroupSummary, rng: np.random.RandomState) -> Array:
        return stratified_folds(summary.class_rows, self.n_splits, rng if self.shuffle else None)


class GroupShuffleSplit(Splitter):
    """Random train and test sets of whole groups. The sizes count groups, not rows.

    Parameters
    ----------
    n_splits : int, default 5
        The number of splits.
    test_size : float or int, optional
        The fraction or number that tests; 0.2 if neither size is given.
    train_size : float or int, optional
        The fraction or number that trains; by default the rest.
    random_state : int or RandomState, optional
        The seed.

    See Also
    --------
    Holdout : Sizes that count rows.
    """

    _groups = "required"

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.test_size, self.train_size, self.random_state = test_size, train_size, random_state

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_groups(data)
        sizes = train_test_sizes(len(summary), self.train_size, self.test_size, 0.2, "groups")
        return group_solution(
            summary,
            lambda: sample_piles(len(summary), *sample(len(summary), *sizes, rng)),
            lambda dealer: Samples(dealer, self.n_splits),
            3,
            self.n_splits,
        )


class _LeaveGroupsOut(Splitter):
    _groups = "required"
    n_groups = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the groups, and return the number of ways to leave some out."""
        return self._count_splits(X, y, groups)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_groups(data)
        if len(summary) <= self.n_groups:
            raise SplitError(
                f"Leaving {self.n_groups} out needs at least {self.n_groups + 1} groups, and there "
                f"are {len(summary)}. Leave fewer out, or group by another column."
            )
        return summary.solution(LeaveOut(len(summary), self.n_groups), summary.weights[None])


class LeaveOneGroupOut(_LeaveGroupsOut):
    """One split for each group, in the order of the keys, in which that group tests."""


class LeavePGroupsOut(_LeaveGroupsOut):
    """One split for each combination of groups. Splits are made only when they are asked for.

    Parameters
    ----------
    n_groups : int
        The number of groups that test in each split.
    """

    def __init__(self, n_groups: int) -> None:
        self.n_groups = whole_number("n_groups", n_groups, 1)
