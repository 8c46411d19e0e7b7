"""Splitters that keep all rows of a group on the same side of each split."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._counting.groups import GroupSummary
from dasksplit._keys.crossed import crossed_key
from dasksplit._rules.schemes import KFolds, LeaveOut, Samples
from dasksplit._rules.solution import Solution
from dasksplit._solvers.greedy import lightest_fold_first
from dasksplit._solvers.multilabel import deal_groups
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
    warn_of_rare_labels,
    whole_number,
)
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.crossed import crossed_folds
from dasksplit._splitters.data import DataToSplit, count_groups, read_labels, refuse_multi_output
from dasksplit._splitters.dealing import group_solution


class _GroupFolds(Splitter):
    """The base of the k-fold splitters for groups. Subclasses may override `_count` and `_deal`."""

    _groups = "required"
    shuffle: bool
    n_repeats = 1

    def _count(self, data: DataToSplit) -> GroupSummary:
        return count_groups(data)

    def _deal(self, summary: GroupSummary, rng: np.random.RandomState) -> Array:
        """Return the fold of each group, for one repeat."""
        if self.shuffle:
            return shuffled_folds(even_quotas(len(summary), self.n_splits), rng)
        return lightest_fold_first(summary.rows, self.n_splits)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        if crossed_key(data.groups) and not self.takes_y:
            chance = rng if self.shuffle else np.random.RandomState(0)
            return crossed_folds(data, self.n_splits, self.n_repeats, chance)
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
    """K-fold cross-validation that keeps each group in one fold.

    Without shuffling, the folds have about the same number of rows.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    shuffle : bool, default False
        Shuffle before assigning the folds. The folds then have about the same number of groups,
        rather than of rows.
    random_state : int or RandomState, optional
        The seed of the shuffle. It may be given only with ``shuffle=True``.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.GroupKFold(2).split(range(5), groups=list("aabbc"))]
    [[2, 3, 4], [0, 1]]
    """

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.shuffle = check_shuffle(shuffle, random_state)
        self.random_state = random_state


class RepeatedGroupKFold(_GroupFolds):
    """Repeat a shuffled `GroupKFold`, with a new shuffle each time.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    n_repeats : int, default 10
        The number of repeats.
    random_state : int or RandomState, optional
        The seed. All repeats draw from one random stream.

    Examples
    --------
    >>> import dasksplit as ds
    >>> cv = ds.RepeatedGroupKFold(n_splits=2, n_repeats=3, random_state=0)
    >>> [len(test) for _, test in cv.split(range(8), groups=list("aabbccdd"))]
    [4, 4, 4, 4, 4, 4]
    """

    shuffle = True

    def __init__(
        self, n_splits: int = 5, n_repeats: int = 10, random_state: RandomState = None
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.n_repeats = whole_number("n_repeats", n_repeats, 1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : optional
            Ignored.

        Returns
        -------
        int
            The number of folds times the number of repeats.
        """
        return self.n_splits * self.n_repeats


class StratifiedGroupKFold(_GroupFolds):
    """K-fold cross-validation that keeps groups whole and spreads the classes as evenly as it can.

    If scikit-learn would leave a fold empty, this splitter moves one group into that fold.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    shuffle : bool, default False
        Shuffle the groups before assigning the folds. Groups are placed in order of how much their
        class counts vary, so this only changes the order of groups that tie.
    random_state : int or RandomState, optional
        The seed of the shuffle. It may be given only with ``shuffle=True``.
    bins : int, optional
        Stratify a numeric label by cutting it into this many quantile bins.

    Examples
    --------
    >>> import dasksplit as ds
    >>> y, users = [0, 0, 0, 0, 1, 1, 1, 1], list("aabbccdd")
    >>> [test.tolist() for _, test in ds.StratifiedGroupKFold(2).split(y, y, groups=users)]
    [[0, 1, 4, 5], [2, 3, 6, 7]]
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
        if summary.labels and summary.labels.several:
            groups = np.count_nonzero(summary.class_rows, axis=0)
            warn_of_rare_labels(self.n_splits, groups, summary.class_names, "groups")
            return summary
        check_class_sizes(self.n_splits, summary.class_rows.sum(axis=0))
        if len(summary) >= self.n_splits:
            check_class_groups(self.n_splits, summary.class_rows, summary.class_names)
        return summary

    def _deal(self, summary: GroupSummary, rng: np.random.RandomState) -> Array:
        if summary.labels and summary.labels.several:
            counts = np.column_stack([summary.rows, summary.class_rows])
            chance = rng if self.shuffle else np.random.RandomState(0)
            return deal_groups(counts, [1 / self.n_splits] * self.n_splits, chance)
        return stratified_folds(summary.class_rows, self.n_splits, rng if self.shuffle else None)


class GroupShuffleSplit(Splitter):
    """Draw random train and test sets of whole groups. The sizes count groups, not rows.

    Parameters
    ----------
    n_splits : int, default 5
        The number of splits.
    test_size : float or int, optional
        The fraction or number of groups to test on. The default is the groups that do not train, or
        0.2 if neither size is given.
    train_size : float or int, optional
        The fraction or number of groups to train on. The default is the groups that do not test.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.

    See Also
    --------
    Holdout : Keeps groups whole, with sizes that count rows.

    Examples
    --------
    >>> import dasksplit as ds
    >>> cv = ds.GroupShuffleSplit(n_splits=1, test_size=0.25, random_state=0)
    >>> [test.tolist() for _, test in cv.split(range(8), groups=list("aabbccdd"))]
    [[4, 5]]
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
    """The base of the splitters that test on each combination of `n_groups` groups."""

    _groups = "required"
    n_groups = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the groups, and return the number of splits.

        Parameters
        ----------
        X : table or array-like, optional
            The data. It is needed if `groups` names columns.
        y : optional
            Ignored.
        groups : str, list of str, array-like, Series or key
            The group of each row, as in `split`.

        Returns
        -------
        int
            The number of ways to choose the test groups.
        """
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
    """Test on each group in turn, and train on all the others.

    The splits are in the sorted order of the group keys.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.LeaveOneGroupOut().split(range(4), groups=list("baac"))]
    [[1, 2], [0], [3]]
    """


class LeavePGroupsOut(_LeaveGroupsOut):
    """Test on each combination of `n_groups` groups in turn, and train on all the others.

    The number of combinations can be very large, so each split is built only when it is used.

    Parameters
    ----------
    n_groups : int
        The number of groups to test on in each split.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.LeavePGroupsOut(2).split(range(4), groups=list("aabc"))]
    [[0, 1, 2], [0, 1, 3], [2, 3]]
    """

    def __init__(self, n_groups: int) -> None:
        self.n_groups = whole_number("n_groups", n_groups, 1)
