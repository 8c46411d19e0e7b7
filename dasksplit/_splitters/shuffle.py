"""Splitters that draw random train and test sets of rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.multilabel import Multilabel
from dasksplit._counting.rows import RowSummary
from dasksplit._rules.dealers import Dealer, QuotaDealer
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Samples
from dasksplit._rules.solution import Solution
from dasksplit._solvers.quotas import proportional_draw, train_test_sizes
from dasksplit._solvers.shuffles import class_sample, sample, sample_piles
from dasksplit._splitters.arguments import (
    RandomState,
    draw_seed,
    generator,
    optional_bins,
    whole_number,
)
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows, read_labels
from dasksplit._splitters.dealing import (
    USE_KEYED,
    check_permutation,
    choose_permutation,
    label_dealer,
    table_dealer,
)
from dasksplit._splitters.in_memory import located_rows


class ShuffleSplit(Splitter):
    """Draw random train and test sets of rows.

    The splits are independent of each other, so their test sets may overlap.

    Parameters
    ----------
    n_splits : int, default 10
        The number of splits.
    test_size : float or int, optional
        The fraction or number of rows to test on. The default is the rows that do not train, or 0.1
        if neither size is given.
    train_size : float or int, optional
        The fraction or number of rows to train on. The default is the rows that do not test.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.

    Examples
    --------
    >>> import dasksplit as ds
    >>> cv = ds.ShuffleSplit(n_splits=2, test_size=0.2, random_state=0)
    >>> [test.tolist() for _, test in cv.split(range(10))]
    [[2, 8], [3, 5]]
    """

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
        permutation: str = "auto",
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.test_size, self.train_size, self.random_state = test_size, train_size, random_state
        self.permutation = check_permutation(permutation)

    def _count(self, data: DataToSplit) -> RowSummary:
        return count_rows(data)

    def _sizes(self, summary: RowSummary) -> tuple[int, int]:
        return train_test_sizes(len(summary), self.train_size, self.test_size, 0.1, "rows")

    def _quotas(self, summary: RowSummary, rng: np.random.RandomState) -> Array:
        """Return the numbers of train, test and unused rows of each class, for one split."""
        sizes = self._sizes(summary)
        return np.array([[*sizes, len(summary) - sum(sizes)]])

    def _sample(
        self, summary: RowSummary, quotas: Array, rng: np.random.RandomState
    ) -> tuple[Array, Array]:
        """Draw the train and test units of one split, as scikit-learn does."""
        return sample(len(summary), quotas[0, 0], quotas[0, 1], rng)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = self._count(data)
        if summary.label_matrix is not None:
            sizes = np.array([*self._sizes(summary), len(summary) - sum(self._sizes(summary))])
            dealt = label_dealer(summary, sizes, self.n_splits, rng)
            return summary.solution(Samples(dealt, self.n_splits), dealt.quotas, "keyed")
        quotas: list[Array] = []

        def shuffled() -> Array:
            quotas.append(self._quotas(summary, rng))
            return sample_piles(len(summary), *self._sample(summary, quotas[-1], rng))

        permutation = choose_permutation(self.permutation, data, len(summary))
        dealer: Dealer
        if permutation == "sklearn":
            dealer = table_dealer(shuffled, self.n_splits, len(summary), 3, USE_KEYED)
        else:
            quotas += [self._quotas(summary, rng) for _ in range(self.n_splits)]
            dealer = QuotaDealer(np.stack(quotas), draw_seed(rng))
        return summary.solution(Samples(dealer, self.n_splits), np.stack(quotas), permutation)

    def _split_in_memory(
        self, X: Any, y: Any, groups: Any, missing: str
    ) -> Iterator[tuple[Array, Array]]:
        if self.permutation == "keyed" or isinstance(y, Multilabel):
            yield from super()._split_in_memory(X, y, groups, missing)
            return
        # scikit-learn returns the rows in the order drawn, which a rule does not keep.
        data, rng = self._memory_data(X, y, groups, missing), generator(self.random_state)
        summary = self._count(data)
        located = located_rows(data, Rule([summary.locator], []))
        row_of_unit = located.rows(np.argsort(located.units["position"], kind="stable"))
        for _ in range(self.n_splits):
            train, test = self._sample(summary, self._quotas(summary, rng), rng)
            yield row_of_unit[train], row_of_unit[test]


class StratifiedShuffleSplit(ShuffleSplit):
    """Draw random train and test sets of rows that have the same share of each class.

    The splits are independent of each other, so their test sets may overlap.

    Parameters
    ----------
    n_splits : int, default 10
        The number of splits.
    test_size : float or int, optional
        The fraction or number of rows to test on. The default is the rows that do not train, or 0.1
        if neither size is given.
    train_size : float or int, optional
        The fraction or number of rows to train on. The default is the rows that do not test.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.
    bins : int, optional
        Stratify a numeric label by cutting it into this many quantile bins.

    Examples
    --------
    >>> import dasksplit as ds
    >>> y = [0] * 8 + [1] * 2
    >>> train, test = next(ds.StratifiedShuffleSplit(test_size=0.5).split(range(10), y))
    >>> sorted(y[row] for row in test)
    [0, 0, 0, 0, 1]
    """

    _labels = "required"

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
        permutation: str = "auto",
        bins: int | None = None,
    ) -> None:
        super().__init__(
            n_splits,
            test_size=test_size,
            train_size=train_size,
            random_state=random_state,
            permutation=permutation,
        )
        self.bins = optional_bins(bins)

    def _count(self, data: DataToSplit) -> RowSummary:
        summary = count_rows(data, read_labels(data, self.bins), allow_fractions=True)
        if summary.label_matrix is not None:
            return summary
        summary.intervals = data.interval_classes()
        sizes, rows = self._sizes(summary), summary.class_rows
        if lonely := [summary.class_names[at] for at in np.flatnonzero(rows < 2)]:
            raise SplitError(
                f"The least populated classes in y ({listed(lonely, 5)}) have only 1 member, and a "
                "class needs 2. Merge or drop them or, if y is continuous, pass bins=N (--bins N)."
            )
        for name, size in zip(("train_size", "test_size"), sizes, strict=True):
            if size < len(rows):
                raise SplitError(
                    f"{name} comes to {size} rows, fewer than the {len(rows)} classes. Raise it."
                )
        return summary

    def _quotas(self, summary: RowSummary, rng: np.random.RandomState) -> Array:
        order = summary.sklearn_order
        left = summary.class_rows[order]
        quotas = np.empty((len(order), 3), np.int64)
        for side, size in enumerate(self._sizes(summary)):
            quotas[order, side] = proportional_draw(left, size, rng)
            left = left - quotas[order, side]
        quotas[order, 2] = left
        return quotas

    def _sample(
        self, summary: RowSummary, quotas: Array, rng: np.random.RandomState
    ) -> tuple[Array, Array]:
        return class_sample(quotas, summary.sklearn_order, rng)
