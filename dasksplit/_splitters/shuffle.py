"""Random train and test sets of rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dasksplit._core.arrays import Array
from dasksplit._core.binners import Binner, QuotaBinner
from dasksplit._core.census import RowCensus
from dasksplit._core.errors import SplitError, listed
from dasksplit._core.rule import Rule, Solution
from dasksplit._core.schemes import Samples
from dasksplit._core.solvers.quotas import proportional_draw, train_test_sizes
from dasksplit._core.solvers.shuffles import class_sample, sample, sample_bins
from dasksplit._engine.survey import Survey
from dasksplit._splitters.base import (
    RandomState,
    Splitter,
    draw_seed,
    generator,
    optional_bins,
    whole_number,
)
from dasksplit._splitters.in_memory import placed_rows
from dasksplit._splitters.tables import (
    USE_KEYED,
    check_permutation,
    choose_permutation,
    table_binner,
)


class ShuffleSplit(Splitter):
    """Independent random train and test sets of rows.

    Parameters
    ----------
    n_splits : int, default 10
        The number of splits.
    test_size : float or int, optional
        The fraction or number of rows that test; 0.1 if neither size is given.
    train_size : float or int, optional
        The fraction or number of rows that train; by default the rest.
    random_state, permutation
        As in `KFold`.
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

    def _count(self, survey: Survey) -> RowCensus:
        return survey.count_rows()

    def _sizes(self, census: RowCensus) -> tuple[int, int]:
        return train_test_sizes(len(census), self.train_size, self.test_size, 0.1, "rows")

    def _quotas(self, census: RowCensus, rng: np.random.RandomState) -> Array:
        """Return the train, test and unused rows of each class, for one split."""
        sizes = self._sizes(census)
        return np.array([[*sizes, len(census) - sum(sizes)]])

    def _sample(
        self, census: RowCensus, quotas: Array, rng: np.random.RandomState
    ) -> tuple[Array, Array]:
        return sample(len(census), quotas[0, 0], quotas[0, 1], rng)

    def _solve(self, survey: Survey, rng: np.random.RandomState) -> Solution:
        census = self._count(survey)
        quotas: list[Array] = []

        def shuffled() -> Array:
            quotas.append(self._quotas(census, rng))
            return sample_bins(len(census), *self._sample(census, quotas[-1], rng))

        permutation = choose_permutation(self.permutation, survey, len(census))
        binner: Binner
        if permutation == "sklearn":
            binner = table_binner(shuffled, self.n_splits, len(census), 3, USE_KEYED)
        else:
            quotas += [self._quotas(census, rng) for _ in range(self.n_splits)]
            binner = QuotaBinner(np.stack(quotas), draw_seed(rng))
        rule = Rule(census.locator, Samples(binner, self.n_splits))
        return Solution(rule, census.measures, census.measure(np.stack(quotas)), permutation)

    def _split_in_memory(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        if self.permutation == "keyed":
            yield from super()._split_in_memory(X, y, groups)
            return
        # scikit-learn returns the rows in the order drawn, which a rule does not keep.
        survey, rng = self._memory_survey(X, y, groups), generator(self.random_state)
        census = self._count(survey)
        row_of_unit = np.argsort(placed_rows(survey, census.locator).units, kind="stable")
        for _ in range(self.n_splits):
            train, test = self._sample(census, self._quotas(census, rng), rng)
            yield row_of_unit[train], row_of_unit[test]


class StratifiedShuffleSplit(ShuffleSplit):
    """Independent random train and test sets, each with the same share of every class.

    Parameters
    ----------
    n_splits, test_size, train_size, random_state, permutation
        As in `ShuffleSplit`.
    bins : int, optional
        Stratify a numeric label by this many quantiles.

    Examples
    --------
    >>> y = [0] * 8 + [1] * 2
    >>> train, test = next(StratifiedShuffleSplit(test_size=0.5).split(y, y))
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

    def _count(self, survey: Survey) -> RowCensus:
        census = survey.count_rows(survey.labels(self.bins), allow_fractions=True)
        sizes, rows = self._sizes(census), census.class_rows
        if lonely := [census.class_names[at] for at in np.flatnonzero(rows < 2)]:
            raise SplitError(
                f"The least populated classes in y ({listed(lonely, 5)}) have only 1 member, and a "
                "class needs 2. Merge or drop them or, if y is continuous, pass bins=N (--bins N)."
            )
        for name, size in zip(("train_size", "test_size"), sizes, strict=True):
            if size < len(rows):
                raise SplitError(
                    f"{name} comes to {size} rows, fewer than the {len(rows)} classes. Raise it."
                )
        return census

    def _quotas(self, census: RowCensus, rng: np.random.RandomState) -> Array:
        order = census.sklearn_order
        left = census.class_rows[order]
        quotas = np.empty((len(order), 3), np.int64)
        for side, size in enumerate(self._sizes(census)):
            quotas[order, side] = proportional_draw(left, size, rng)
            left = left - quotas[order, side]
        quotas[order, 2] = left
        return quotas

    def _sample(
        self, census: RowCensus, quotas: Array, rng: np.random.RandomState
    ) -> tuple[Array, Array]:
        return class_sample(quotas, census.sklearn_order, rng)
