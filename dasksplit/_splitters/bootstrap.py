"""Training sets drawn with replacement."""

from __future__ import annotations

import numpy as np

from dasksplit._core.errors import SplitError
from dasksplit._core.rule import Rule, Solution, weigh_roles
from dasksplit._core.schemes import Resamples
from dasksplit._engine.survey import Survey
from dasksplit._splitters.base import RandomState, Splitter, draw_seed, whole_number


class _Resampler(Splitter):
    def __init__(self, n_splits: int = 5, *, random_state: RandomState = None) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.random_state = random_state

    def _scheme(self, count: int, unit: str, rng: np.random.RandomState) -> Resamples:
        if count < 2:
            raise SplitError(f"A bootstrap needs at least 2 {unit}, and there is only 1.")
        return Resamples(count, self.n_splits, draw_seed(rng))


class Bootstrap(_Resampler):
    """Train on n rows drawn with replacement, and test on the 36.8% or so never drawn.

    Parameters
    ----------
    n_splits : int, default 5
        The number of samples.
    random_state : int or RandomState, optional
        The seed.

    Examples
    --------
    >>> train, test = next(Bootstrap().split(range(100)))
    >>> len(train), len(set(train)) + len(test)
    (100, 100)
    """

    def _solve(self, survey: Survey, rng: np.random.RandomState) -> Solution:
        census = survey.count_rows()
        scheme = self._scheme(len(census), "rows", rng)
        sizes = np.array([[[len(census)], [undrawn]] for undrawn in survey.count_undrawn(scheme)])
        return Solution(Rule(census.locator, scheme), census.measures, sizes)


class GroupBootstrap(_Resampler):
    """Train on as many groups as there are, drawn with replacement, and test on the others.

    Parameters
    ----------
    n_splits : int, default 5
        The number of samples.
    random_state : int or RandomState, optional
        The seed.
    """

    _groups = "required"

    def _solve(self, survey: Survey, rng: np.random.RandomState) -> Solution:
        census = survey.count_groups()
        scheme = self._scheme(len(census), "groups", rng)
        units, weights = np.arange(len(census)), census.weights
        sizes = [weigh_roles(scheme.roles(units, split), weights) for split in range(self.n_splits)]
        return Solution(Rule(census.locator, scheme), census.measures, np.stack(sizes))
