"""Assign whole groups to parts, so that each part gets its share of the rows and of each class.

The groups are shuffled, and the sequence is cut at the shares. A local search then moves and swaps
single groups to reduce the error. For example, halving groups of 5, 3, 1 and 1 rows may first give
(3, 1) and (5, 1), which is 4 rows against 6. Moving a group of 1 gives 5 against 5.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dasksplit._base.arrays import Array, code_type, rows_by_code, sum_by_code
from dasksplit._base.errors import warn
from dasksplit._solvers.quotas import fill_empty_piles

TOLERANCE = 0.005  # A larger error in a share causes another attempt, and finally a warning.
_CLOSE_ENOUGH = 1e-4
_ATTEMPTS = 12
_MAX_STEPS = 200
_CANDIDATES = 150  # Groups per part that one step considers.
_ROWS_OVER_CLASSES = 3.0  # If the sizes and the class shares conflict, the sizes weigh more.


def balance(
    counts: Array,
    shares: Sequence[float],
    rng: np.random.RandomState,
    settled: Array | None = None,
) -> Array:
    """Return a part for each group, from a random assignment that local search has improved.

    `counts` has the shape (groups, measures). Its first column counts rows, and the others count
    the rows of each class. `settled` has the shape (parts, measures), and counts what the parts
    already hold.
    """
    held = np.zeros((len(shares), counts.shape[1]), np.int64) if settled is None else settled
    totals = np.maximum(counts.sum(axis=0) + held.sum(axis=0), 1)
    wanted = np.outer(shares, totals) - held
    scale = 1 / totals
    scale[0] *= _ROWS_OVER_CLASSES * np.sqrt(max(len(totals) - 1, 1))

    attempts = []
    for _ in range(_ATTEMPTS if len(counts) < 10_000 else 1):
        parts = _deal(counts, wanted, totals, rng)
        if settled is None:
            fill_empty_piles(parts, counts[:, 0], len(shares))
        excess = sum_by_code(parts, counts, len(shares)) - wanted
        _mend(parts, counts, excess, totals, scale, rng, keep_one=settled is None)
        attempts.append((float(np.square(excess * scale).sum()), parts))
        if np.abs(excess / totals).max() <= TOLERANCE:
            return parts
    return min(attempts, key=lambda attempt: attempt[0])[1]


def warn_if_off(names: list[str], shares: list[float], sizes: Array, measures: list[str]) -> None:
    """Warn if the parts' shares of the rows or of a class miss the request, and show the shares."""
    reached = sizes[:, [name != "groups" for name in measures]]
    measures = [name.replace("class_", "class ", 1) for name in measures if name != "groups"]
    totals = reached.sum(axis=0)
    errors = np.abs(reached - np.outer(shares, totals)).max(axis=0)
    # An error of less than one row cannot be avoided.
    off = np.flatnonzero((errors > TOLERANCE * totals) & (errors >= 1))
    if len(off):
        details = [
            f"{measures[at]}: "
            + ", ".join(
                f"{n} {r:.1%}" for n, r in zip(names, reached[:, at] / totals[at], strict=True)
            )
            for at in dict.fromkeys([0, *off[:3]])
        ]
        warn(
            "The groups are too coarse for the requested sizes. Actual shares of "
            f"{'; of '.join(details)}."
        )


def _deal(counts: Array, wanted: Array, totals: Array, rng: np.random.RandomState) -> Array:
    """Make a random first assignment of groups to parts.

    Each group goes to the stratum of the class of which it holds the largest share. Each stratum is
    shuffled, and then cut in proportion to what the parts need.
    """
    order = rng.permutation(len(counts))
    first = min(1, counts.shape[1] - 1)
    strata = (counts[:, first:] / totals[first:]).argmax(axis=1)
    parts = np.empty(len(counts), code_type(len(wanted)))
    for stratum, members in rows_by_code(strata[order]):
        groups = order[members]
        sizes = counts[groups, first + stratum]
        room = np.maximum(wanted[:, first + stratum], 1e-9).cumsum()
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        parts[groups] = (room[:-1] / room[-1]).searchsorted(middles)
    return parts


def _mend(
    parts: Array,
    counts: Array,
    excess: Array,
    totals: Array,
    scale: Array,
    rng: np.random.RandomState,
    *,
    keep_one: bool,
) -> None:
    """Repeatedly make the move or swap that most lowers the squared error.

    This updates `parts` and `excess` in place. `excess` is what each part holds above its target.
    With `keep_one`, no part gives up its last group.
    """
    pool = _movable(counts, totals, rng)
    members = np.bincount(parts, minlength=len(excess))
    for _ in range(_MAX_STEPS):
        if np.abs(excess / totals).max() <= _CLOSE_ENOUGH:
            return
        offers = [_offer(pool[parts[pool] == part], rng) for part in range(len(excess))]
        # The placeholder group -1 has no weight, so a swap with it is a plain move.
        weights = [np.where(offer[:, None] < 0, 0, counts[offer] * scale) for offer in offers]
        best, exchange = -1e-15, None
        for a, b in _pairs(excess * scale):
            change = np.zeros((len(offers[a]), len(offers[b])))
            # Sum one measure at a time, because a matrix product may round differently on each
            # machine.
            for measure, gap in enumerate((excess[a] - excess[b]) * scale):
                flow = weights[a][:, measure, None] - weights[b][:, measure]
                change += flow * (flow - gap)
            if keep_one and members[a] == 1:
                change[:, -1] = 0
            if keep_one and members[b] == 1:
                change[-1, :] = 0
            i, j = np.unravel_index(change.argmin(), change.shape)
            if change[i, j] < best:
                best, exchange = change[i, j], [(offers[a][i], a, b), (offers[b][j], b, a)]
        if exchange is None:
            return
        for group, source, destination in exchange:
            if group >= 0:
                parts[group] = destination
                excess[source] -= counts[group]
                excess[destination] += counts[group]
                members[source] -= 1
                members[destination] += 1


def _pairs(error: Array) -> list[tuple[int, int]]:
    """Return the pairs of parts whose errors differ most."""
    pairs = list(combinations(range(len(error)), 2))
    return sorted(pairs, key=lambda pair: -np.square(error[pair[0]] - error[pair[1]]).sum())[:10]


def _movable(counts: Array, totals: Array, rng: np.random.RandomState) -> Array:
    """Return the groups that may move: the heaviest first, and then a sample of the others."""
    weight = (counts / totals).max(axis=1)
    most = 20 * _CANDIDATES
    if len(weight) <= 2 * most:
        return np.argsort(-weight, kind="stable")
    heavy = np.flatnonzero(weight > np.partition(weight, -most)[-most])
    heavy = heavy[np.argsort(-weight[heavy], kind="stable")]
    return np.concatenate([heavy, np.setdiff1d(rng.randint(len(weight), size=most), heavy)])


def _offer(groups: Array, rng: np.random.RandomState) -> Array:
    """Choose one part's candidates for a step: its heaviest groups, some random ones, and -1."""
    if len(groups) > _CANDIDATES:
        heaviest, others = np.split(groups, [_CANDIDATES // 3])
        groups = np.append(heaviest, rng.permutation(others)[: _CANDIDATES - len(heaviest)])
    return np.append(groups, -1)
