"""K-fold splitters for rows: plain or stratified, and once or repeated."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._counting.rows import RowSummary
from dasksplit._rules.dealers import Dealer, QuotaDealer
from dasksplit._rules.schemes import KFolds
from dasksplit._rules.solution import Solution
from dasksplit._solvers.quotas import even_quotas, fold_quotas
from dasksplit._solvers.shuffles import shuffled_class_folds, shuffled_folds
from dasksplit._splitters.arguments import (
    RandomState,
    check_class_sizes,
    check_enough,
    check_shuffle,
    draw_seed,
    optional_bins,
    whole_number,
)
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows, read_labels, refuse_multi_output
from dasksplit._splitters.dealing import (
    USE_KEYED,
    check_permutation,
    choose_permutation,
    label_dealer,
    table_dealer,
)


class _RowFolds(Splitter):
    """The base of the k-fold splitters for rows. Unstratified data is treated as one class."""

    def __init__(
        self,
        n_splits: int,
        n_repeats: int,
        shuffle: bool,
        random_state: RandomState,
        permutation: str,
        bins: int | None = None,
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.n_repeats = whole_number("n_repeats", n_repeats, 1)
        self.shuffle = check_shuffle(shuffle, random_state)
        self.random_state = random_state
        self.permutation = check_permutation(permutation)
        self.bins = optional_bins(bins)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : optional
            Ignored.

        Returns
        -------
        int
            The number of folds, times the number of repeats for a repeated splitter.
        """
        return self.n_splits * self.n_repeats

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        stratified = self._labels == "required"
        refuse_multi_output(data)
        summary = count_rows(data, read_labels(data, self.bins) if stratified else None)
        check_enough(self.n_splits, len(summary), "rows")
        if summary.label_matrix is not None:
            return self._by_labels(summary, rng)
        check_class_sizes(self.n_splits, summary.class_rows)
        quotas = fold_quotas(summary.class_rows, summary.appearance, self.n_splits)
        repeated = quotas[None].repeat(self.n_repeats, axis=0)

        def shuffled() -> Array:
            if stratified:
                return shuffled_class_folds(quotas, summary.appearance, rng)
            return shuffled_folds(quotas[0], rng)

        permutation = (
            choose_permutation(self.permutation, data, len(summary)) if self.shuffle else None
        )
        dealer: Dealer
        if permutation == "sklearn":
            dealer = table_dealer(shuffled, self.n_repeats, len(summary), self.n_splits, USE_KEYED)
        else:
            dealer = QuotaDealer(repeated, draw_seed(rng) if permutation else None)
        scheme = KFolds(dealer, self.n_splits, self.n_repeats)
        return summary.solution(scheme, repeated, permutation)

    def _by_labels(self, summary: RowSummary, rng: np.random.RandomState) -> Solution:
        sizes = even_quotas(len(summary), self.n_splits)
        dealer = label_dealer(summary, sizes, self.n_repeats, rng if self.shuffle else None)
        scheme = KFolds(dealer, self.n_splits, self.n_repeats)
        return summary.solution(scheme, dealer.quotas, "keyed" if self.shuffle else None)


class KFold(_RowFolds):
    """K-fold cross-validation on rows. Without shuffling, each fold is a run of consecutive rows.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    shuffle : bool, default False
        Shuffle the rows before assigning the folds.
    random_state : int or RandomState, optional
        The seed of the shuffle. It may be given only with ``shuffle=True``.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. "sklearn" picks the same rows as scikit-learn, and
        needs memory for each row. "keyed" picks other rows with the same sizes, and needs no memory
        per row. "auto" uses "sklearn" for data in memory and for up to
        ``dasksplit.max-sklearn-rows`` rows, and "keyed" otherwise.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.KFold(2).split(range(5))]
    [[0, 1, 2], [3, 4]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: RandomState = None,
        permutation: str = "auto",
    ) -> None:
        super().__init__(n_splits, 1, shuffle, random_state, permutation)


class StratifiedKFold(_RowFolds):
    """K-fold cross-validation on rows, in which every fold has the same share of each class.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    shuffle : bool, default False
        Shuffle the rows of each class before assigning the folds.
    random_state : int or RandomState, optional
        The seed of the shuffle. It may be given only with ``shuffle=True``.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.
    bins : int, optional
        Stratify a numeric label by cutting it into this many quantile bins.

    Examples
    --------
    >>> import dasksplit as ds
    >>> y = [0, 0, 0, 0, 1, 1]
    >>> [test.tolist() for _, test in ds.StratifiedKFold(2).split(range(6), y)]
    [[0, 1, 4], [2, 3, 5]]
    """

    _labels = "required"

    def __init__(
        self,
        n_splits: int = 5,
        *,
        shuffle: bool = False,
        random_state: RandomState = None,
        permutation: str = "auto",
        bins: int | None = None,
    ) -> None:
        super().__init__(n_splits, 1, shuffle, random_state, permutation, bins)


class RepeatedKFold(_RowFolds):
    """Repeat a shuffled `KFold`, with a new shuffle each time.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    n_repeats : int, default 10
        The number of repeats.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.

    Examples
    --------
    >>> import dasksplit as ds
    >>> cv = ds.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    >>> [test.tolist() for _, test in cv.split(range(4))]
    [[2, 3], [0, 1], [0, 2], [1, 3]]
    """

    def __init__(
        self,
        *,
        n_splits: int = 5,
        n_repeats: int = 10,
        random_state: RandomState = None,
        permutation: str = "auto",
    ) -> None:
        super().__init__(n_splits, n_repeats, True, random_state, permutation)


class RepeatedStratifiedKFold(_RowFolds):
    """Repeat a shuffled `StratifiedKFold`, with a new shuffle each time.

    The classes are counted only once for all repeats.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    n_repeats : int, default 10
        The number of repeats.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.
    bins : int, optional
        Stratify a numeric label by cutting it into this many quantile bins.

    Examples
    --------
    >>> import dasksplit as ds
    >>> y = [0, 0, 0, 0, 1, 1]
    >>> cv = ds.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    >>> [[y[row] for row in test] for _, test in cv.split(range(6), y)]
    [[0, 0, 1], [0, 0, 1], [0, 0, 1], [0, 0, 1]]
    """

    _labels = "required"

    def __init__(
        self,
        *,
        n_splits: int = 5,
        n_repeats: int = 10,
        random_state: RandomState = None,
        permutation: str = "auto",
        bins: int | None = None,
    ) -> None:
        super().__init__(n_splits, n_repeats, True, random_state, permutation, bins)
