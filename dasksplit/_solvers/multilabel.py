"""Deal rows or groups to folds, so that every fold gets its share of each of many labels.

A unit is a group, or a row that stands for all rows with the same labels. The label with the fewest
undealt units goes first, and its units go to the folds that most lack it, as in iterative
stratification (Sechidis, Tsoumakas and Vlahavas, 2011). All units of a label are dealt in one array
operation. A local search then swaps single units between two folds, to even out the labels that
came late and to bring each label into every fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, code_type

_CLOSE_ENOUGH = 1e-5  # A smaller error in a share is left as it is.
_ROWS_OVER_LABELS = 4  # How much more the sizes weigh than all labels together.
_ABSENT = 2.0**20  # The cost of a label that a fold lacks, although there is enough for all folds.
_SAMPLED, _OFFERED, _WORST_LABELS = 400, 32, 6
_PATIENCE, _MOST_ROUNDS = 40, 1500


def deal_rows(labels: Any, copies: Array, sizes: Array, rng: np.random.RandomState) -> Array:
    """Return the rows of each combination in each fold, in the shape (combinations, folds).

    `labels` is a sparse matrix of the labels in each combination, and `copies` counts its rows.
    The folds get exactly `sizes` rows.
    """
    from scipy.sparse import hstack

    counts = hstack([np.ones((len(copies), 1), np.int64), labels], format="csr")
    used = np.flatnonzero(sizes)
    quotas = np.zeros((len(copies), len(sizes)), code_type(int(copies.max())))
    quotas[:, used] = _Deal(counts, copies, sizes[used] / sizes.sum(), rng, room=sizes[used]).run()
    return quotas


def deal_groups(
    counts: Array, shares: Sequence[float], rng: np.random.RandomState, settled: Array | None = None
) -> Array:
    """Return a fold for each group. The arguments are those of `balance`."""
    from scipy.sparse import csr_array

    ones = np.ones(len(counts), np.int64)
    return np.asarray(
        _Deal(csr_array(counts), ones, np.array(shares), rng, settled).run().argmax(1)
    )


class _Deal:
    """The state of one deal.

    `counts` has a row for each unit. Its first measure is the unit's rows, and the others are its
    rows with each label. With `room`, the folds get exactly that many units.
    """

    def __init__(
        self,
        counts: Any,
        copies: Array,
        shares: Array,
        rng: np.random.RandomState,
        settled: Array | None = None,
        room: Array | None = None,
    ) -> None:
        self.by_unit, self.by_measure, self.copies = counts, counts.tocsc(), copies
        self.rng, self.room = rng, room
        self.quotas = np.zeros((len(copies), len(shares)), code_type(int(copies.max())))
        self.held = np.zeros((len(shares), counts.shape[1]), np.int64)
        self.held += 0 if settled is None else settled
        self.totals = np.maximum(copies @ counts + self.held.sum(axis=0), 1)
        self.carriers = copies @ (counts > 0)  # The number of units that have each measure.
        self.is_due = self.carriers + np.count_nonzero(self.held, axis=0) >= len(shares)
        wanted = np.outer(shares, self.totals)
        wanted[:, self.is_due] = np.maximum(wanted[:, self.is_due], 1)
        wanted[shares.argmax()] -= wanted.sum(axis=0) - self.totals
        # With binary fractions and powers of two, sums are exact, and the same on every machine.
        self.wanted = np.round(wanted * 16) / 16
        scales = self.totals.astype(float)
        scales[0] /= _ROWS_OVER_LABELS * len(scales)
        self.weights = np.ldexp(1.0, -np.frexp(scales)[1])
        rows = self.by_measure[:, [0]].toarray().ravel()
        self.heaviest = (
            np.argsort(-rows, kind="stable")[: _SAMPLED // 4] if room is None else rows[:0]
        )

    def run(self) -> Array:
        """Return the copies of each unit in each fold."""
        self._deal_rare_first()
        idle = 0
        for _ in range(_MOST_ROUNDS):
            if idle > _PATIENCE or (pair := self._uneven_pair()) is None:
                break
            idle = 0 if self._exchange(*pair) else idle + 1
        return self.quotas

    def _units_with(self, measure: int) -> Array:
        start, stop = self.by_measure.indptr[measure : measure + 2]
        return np.asarray(self.by_measure.indices[start:stop])

    def _deal_rare_first(self) -> None:
        is_open, left = np.ones(len(self.copies), bool), self.carriers.copy()
        room = None if self.room is None else self.room.copy()
        # Every unit has the measure of rows, so that comes last, and takes the units with no label.
        while left[0]:
            waiting = np.flatnonzero(left[1:]) + 1
            measure = int(waiting[left[waiting].argmin()]) if len(waiting) else 0
            units = self._units_with(measure)
            units = units[is_open[units]]
            units = units[self.rng.permutation(len(units))]
            copies, counts = self.copies[units], self.by_unit[units]
            amounts = self._amounts(measure, int(left[measure]), counts, copies, room)
            self.quotas[units] = dealt = _interleaved(copies, amounts, self.rng)
            self.held += dealt.T @ counts
            left -= copies @ (counts > 0)
            is_open[units] = False
            room = None if room is None else room - amounts

    def _amounts(
        self, measure: int, count: int, counts: Any, copies: Array, room: Array | None
    ) -> Array:
        """Divide `count` units among the folds, so that the folds lack a measure about equally."""
        size = 1 if room is not None else (copies @ counts)[measure] / count
        needs = (self.wanted[:, measure] - self.held[:, measure]) / size
        most = np.full(len(needs), count) if room is None else room
        low, high = needs.min() - count - 1, needs.max()
        while high - low > 0.5:  # Find the level down to which all needs can be met.
            level = (low + high) / 2
            fits = np.floor(needs - level).clip(0, most).sum() <= count
            low, high = (low, level) if fits else (level, high)
        amounts = np.floor(needs - high).clip(0, most).astype(np.int64)
        size_needs = self.wanted[:, 0] - self.held[:, 0]
        while short := count - int(amounts.sum()):
            order = np.lexsort((-size_needs, amounts - needs))
            amounts[order[amounts[order] < most[order]][:short]] += 1
        return np.asarray(amounts)

    def _uneven_pair(self) -> tuple[int, int, Array] | None:
        """Choose two folds that differ in some measures, and return them with those measures."""
        excess = self.held - self.wanted
        gaps, is_absent = np.ptp(excess, axis=0), self.is_due & ~self.held.all(axis=0)
        is_uneven = gaps > np.maximum(1, _CLOSE_ENOUGH * self.totals)
        costs = np.sqrt(is_uneven * self.weights * gaps**2) + is_absent
        if not costs.any():
            return None
        count = min(_WORST_LABELS, int(np.count_nonzero(costs)))
        measures = self.rng.choice(len(costs), count, replace=False, p=costs / costs.sum())
        # Chance breaks ties, and lets a search that is stuck try other folds.
        chance, worst = self.rng.random_sample(len(excess)), measures[0]
        first = excess[:, worst] + chance * gaps[worst] / 2
        if is_absent[worst]:  # Any fold that has more than one may be able to spare some.
            first = np.minimum(self.held[:, worst], 2) + chance
        return int(first.argmax()), int(first.argmin()), measures

    def _offer(self, fold: int, other: int, measures: Array) -> Array:
        """Choose a few units that a fold could give to another."""
        pools = [self._units_with(measure) for measure in (*measures, 0, 0)]
        drawn = [
            p if len(p) <= _SAMPLED else p[self.rng.randint(len(p), size=_SAMPLED)] for p in pools
        ]
        units = np.concatenate([*drawn, self.heaviest])
        units = np.unique(units[self.quotas[units, fold] > 0])
        if len(units) <= _OFFERED:
            return units
        counts, weights = self.by_unit[units], np.append(0, self.weights[1:])
        pull = weights * self._gap(fold, other) + _ABSENT * self.is_due * (self.held[other] == 0)
        order = np.argsort(counts.power(2) @ weights - counts @ pull, kind="stable")
        best, others = np.split(order, [3 * _OFFERED // 4])
        return np.asarray(units[np.append(best, self.rng.permutation(others)[: _OFFERED // 4])])

    def _gap(self, a: int, b: int) -> Array:
        return np.asarray(self.held[a] - self.wanted[a] - self.held[b] + self.wanted[b])

    def _exchange(self, a: int, b: int, measures: Array) -> bool:
        """Make the swaps between two folds that lower the squared error. Tell if any did."""
        offers = self._offer(a, b, measures), self._offer(b, a, measures)
        counts = self.by_unit[np.concatenate(offers)]
        touched = np.unique(counts.indices)
        weights, is_due = self.weights[touched], self.is_due[touched]
        # A last row of zeros stands for no unit, so a swap with it is a plain move.
        gives, takes = (
            np.vstack([part, np.zeros(len(touched))])
            for part in np.split(counts[:, touched].toarray(), [len(offers[0])])
        )
        squares = (
            (gives**2 @ weights)[:, None] + takes**2 @ weights - 2 * (gives * weights) @ takes.T
        )
        squares[-1, -1] = np.inf
        if self.room is not None:
            squares[-1], squares[:, -1] = np.inf, np.inf
        is_better = False
        for _ in range(4 * _OFFERED):
            pull, (in_a, in_b) = weights * self._gap(a, b)[touched], self.held[[a, b]][:, touched]
            change = squares - (gives @ pull)[:, None] + takes @ pull
            scarce = is_due & ((in_a <= gives.max(axis=0)) | (in_b <= takes.max(axis=0)))
            if scarce.any():
                flow = gives[:, None, scarce] - takes[:, scarce]
                absent = (flow == in_a[scarce]).sum(axis=2) + (-flow == in_b[scarce]).sum(axis=2)
                change += _ABSENT * (absent - absent[-1, -1])
            i, j = np.unravel_index(change.argmin(), change.shape)
            if change[i, j] >= 0:
                break
            is_better, moved = True, (gives[i] - takes[j]).astype(np.int64)
            self.held[a, touched] -= moved
            self.held[b, touched] += moved
            for offer, at, costs, source, target in (
                (offers[0], i, squares, a, b),
                (offers[1], j, squares.T, b, a),
            ):
                if at < len(offer):
                    self.quotas[offer[at], source] -= 1
                    self.quotas[offer[at], target] += 1
                    if not self.quotas[offer[at], source]:
                        costs[at] = np.inf
        return is_better


def _interleaved(copies: Array, amounts: Array, rng: np.random.RandomState) -> Array:
    """Give each fold its amount, evenly spaced along the units' copies.

    Return the copies of each unit in each fold.
    """
    ends, dealt = np.append(0, copies.cumsum()), np.zeros((len(copies), len(amounts)), np.int64)
    for fold in np.flatnonzero(amounts):
        taken = np.floor(ends * (amounts[fold] / ends[-1]) + rng.uniform(0.01, 0.99)).astype(
            np.int64
        )
        dealt[:, fold], ends = np.diff(taken), ends - taken
    return dealt
