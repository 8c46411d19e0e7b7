"""Split at random into named parts, such as train and test, with given shares of the rows."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from dasksplit._base.errors import ContinuousLabelError, SplitError, listed, warn
from dasksplit._columns.labels import Labels
from dasksplit._keys.crossed import crossed_key
from dasksplit._rules.dealers import QuotaDealer
from dasksplit._rules.schemes import Parts
from dasksplit._rules.solution import Solution
from dasksplit._solvers.balance import balance, warn_if_off
from dasksplit._solvers.multilabel import deal_groups
from dasksplit._solvers.quotas import part_quotas, part_sizes
from dasksplit._splitters.arguments import (
    RandomState,
    checked_shares,
    draw_seed,
    optional_bins,
    whole_number,
)
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.crossed import crossed_parts
from dasksplit._splitters.data import DataToSplit, count_groups, count_rows, read_labels
from dasksplit._splitters.dealing import group_solution, label_dealer
from dasksplit._splitters.hashed import hash_dealer, hash_solution


class Holdout(Splitter):
    """Split into named parts, such as train, validation and test, with given shares of the rows.

    With `groups`, each group stays in one part, and the shares still count rows. With `y`, every
    class is divided in the same shares.

    ``plan.parts(df)`` returns all the parts. ``plan.split(df)`` gives one split, of the parts
    called "train" and "test". Without those names, the first of two parts trains and the last part
    tests. With three or more parts, the names must show which one trains.

    Parameters
    ----------
    sizes : dict of str to float
        Each part's share of the rows, such as train=0.8,test=0.2. The shares must add up to 1.
    random_state : int or RandomState, optional
        The seed. With `stable`, it is the salt of the hash, must be an int, and defaults to 0.
    stable : bool, default False
        Place each group by a hash of its key, so that it keeps its part as the data grows. This
        needs `groups`. Nothing is counted, so the shares hold only on average, and the parts cannot
        be stratified by `y`.
    bins : int, optional
        Stratify a numeric label by cutting it into this many quantile bins.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"x": range(10)})
    >>> holdout = ds.Holdout({"train": 0.6, "validation": 0.2, "test": 0.2}, random_state=0)
    >>> {name: len(part) for name, part in holdout.plan(df).parts(df).items()}
    {'train': 6, 'validation': 2, 'test': 2}
    """

    _groups = "optional"
    _labels = "optional"
    n_splits = 1

    def __init__(
        self,
        sizes: Mapping[str, float],
        *,
        random_state: RandomState = None,
        stable: bool = False,
        bins: int | None = None,
    ) -> None:
        self.sizes = checked_shares("sizes", sizes)
        self.random_state, self.stable, self.bins = random_state, stable, optional_bins(bins)
        if stable and random_state is not None:
            whole_number("random_state", random_state, 0)

    @property
    def _is_random(self) -> bool:
        return not self.stable or self.random_state is not None

    @property
    def _counts_groups(self) -> bool:
        return not self.stable

    @property
    def shuffle(self) -> bool:
        """Whether the parts are random. scikit-learn's halving searches read this attribute."""
        return not self.stable

    def _shares(self, rows: int) -> dict[str, float]:
        """Return each part's share. A subclass may compute the shares from the number of rows."""
        return self.sizes

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        if key := crossed_key(data.groups):
            if self.stable or self.bins or (data.y and not data.y_is_target):
                raise SplitError(
                    f"With {key!r}, leave out y (--y), bins (--bins) and stable=True (--stable). "
                    "It cannot stratify, and its saved plan already places new ids by a hash."
                )
            return crossed_parts(data, len(self.sizes), self._shares, rng)
        if self.stable:
            return self._by_hash(data)
        if self.bins and not data.y:
            raise SplitError("bins (--bins) needs a numeric label. Pass y=... (--y COLUMN).")
        solve = self._by_group if data.groups else self._by_row
        try:
            return solve(data, read_labels(data, self.bins) if data.y else None, rng)
        except ContinuousLabelError:
            if not data.y_is_target:
                raise
        warn("y is continuous, so Holdout does not stratify by it. Pass bins=N if it should.")
        return solve(data, None, rng)

    def _by_hash(self, data: DataToSplit) -> Solution:
        if not data.groups:
            raise SplitError(
                "stable=True (--stable) hashes a key. Pass groups=... (--groups) with a column "
                "that identifies each group or row."
            )
        if self.bins or (data.y and not data.y_is_target):
            raise SplitError(
                "stable=True (--stable) counts nothing, so it cannot stratify. Leave out y (--y) "
                "and bins (--bins)."
            )
        salt = whole_number("random_state", self.random_state or 0, 0)
        dealer = hash_dealer([Fraction(str(share)) for share in self.sizes.values()])
        scheme = Parts(dealer, list(self.sizes), list(self.sizes.values()))
        return hash_solution(scheme, data, salt)

    def _by_row(
        self, data: DataToSplit, labels: Labels | None, rng: np.random.RandomState
    ) -> Solution:
        summary = count_rows(data, labels)
        names, shares = self._parts(len(summary), len(summary), "rows")
        if summary.label_matrix is not None:
            dealer = label_dealer(summary, part_sizes(len(summary), shares), 1, rng)
            return summary.solution(Parts(dealer, names, shares), dealer.quotas, "keyed")
        quotas = part_quotas(summary.class_rows, shares, rng)[None]
        scheme = Parts(QuotaDealer(quotas, draw_seed(rng)), names, shares)
        if absent := [summary.class_names[at] for at in np.flatnonzero(~quotas[0].all(axis=1))]:
            warn(f"Some classes are too small to reach every part: {listed(absent, 5)}.")
        return summary.solution(scheme, quotas, "keyed")

    def _by_group(
        self, data: DataToSplit, labels: Labels | None, rng: np.random.RandomState
    ) -> Solution:
        summary = count_groups(data, labels)
        names, shares = self._parts(int(summary.rows.sum()), len(summary), "groups")
        counts = np.vstack([summary.rows, summary.class_rows.T]).T
        deal = deal_groups if labels and labels.several else balance
        solution = group_solution(
            summary,
            lambda: deal(counts, shares, rng),
            lambda dealer: Parts(dealer, names, shares),
            len(names),
        )
        assert solution.sizes is not None
        warn_if_off(names, shares, solution.sizes[0], summary.measures)
        return solution

    def _parts(self, rows: int, units: int, unit: str) -> tuple[list[str], list[float]]:
        """Return the parts' names and shares, after checking that each part can get a unit."""
        shares = self._shares(rows)
        if units < len(shares):
            raise SplitError(
                f"{len(shares)} parts need at least as many {unit}, and there are {units}. "
                "Ask for fewer parts."
            )
        return list(shares), list(shares.values())
