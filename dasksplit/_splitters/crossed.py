"""Plan k folds or a hold-out for `crossed` columns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.key import input_columns
from dasksplit._columns.key_kinds import key_kind
from dasksplit._keys.crossed import CountPairs, CrossedLocator
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.narrowed import Agreed
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import KFolds, Parts
from dasksplit._rules.solution import Solution
from dasksplit._solvers.balance import warn_if_off
from dasksplit._solvers.crossed import blocks, crossed_piles
from dasksplit._splitters.arguments import draw_seed
from dasksplit._splitters.data import DataToSplit

_MOST_PILES = 50
_SALTS = 4


def crossed_folds(
    data: DataToSplit, n_folds: int, n_repeats: int, rng: np.random.RandomState
) -> Solution:
    """Return folds that test on about equal numbers of rows."""
    locator, counts, dropped = _count(data, n_folds, rng)
    draws = [crossed_piles(counts, [1 / n_folds] * n_folds, rng) for _ in range(n_repeats)]
    sizes: list[tuple[int, int, int]] = []
    for piles in draws:
        table = blocks(counts, piles, n_folds)
        unused = table.sum(axis=0) + table.sum(axis=1) - 2 * table.diagonal()
        sizes += zip(table.sum() - unused - table.diagonal(), table.diagonal(), unused, strict=True)
    _require_rows(data, np.array(sizes)[:, :2])
    scheme = KFolds(TableDealer(np.stack([piles.ravel() for piles in draws])), n_folds, n_repeats)
    rule = Rule.of(Agreed(scheme), locator)
    return Solution(rule, ["rows"], np.array(sizes)[:, :, None], dropped_rows=dropped)


def crossed_parts(
    data: DataToSplit,
    n_parts: int,
    shares_of: Callable[[int], dict[str, float]],
    rng: np.random.RandomState,
) -> Solution:
    """Return named parts. `shares_of` gives their shares for a number of rows."""
    locator, counts, dropped = _count(data, n_parts, rng)
    names, shares = map(list, zip(*shares_of(int(counts.sum())).items(), strict=True))
    piles = crossed_piles(counts, shares, rng)
    sizes = blocks(counts, piles, len(names)).diagonal()[:, None]
    _require_rows(data, sizes)
    warn_if_off(names, shares, sizes, ["rows"])
    rule = Rule.of(Agreed(Parts(TableDealer(piles.reshape(1, -1)), names, shares)), locator)
    about = {"unused_rows": int(counts.sum() - sizes.sum())}
    return Solution(rule, ["rows"], sizes[None].copy(), dropped_rows=dropped, about=about)


def _count(
    data: DataToSplit, n_piles: int, rng: np.random.RandomState
) -> tuple[CrossedLocator, Array, int]:
    """Return the locator, the rows in each pair of its buckets, and the dropped rows."""
    if n_piles > _MOST_PILES:
        raise SplitError(
            f"{data.groups[0]!r} takes at most {_MOST_PILES} folds or parts, since each keeps only "
            "a small share of its rows. Ask for fewer."
        )
    names = input_columns(data.groups)
    kinds = list(map(key_kind, data.source.key_types(names)))
    for _ in range(_SALTS):  # Two of very few ids may share a bucket by chance.
        locator = CrossedLocator(data.groups, draw_seed(rng), data.missing, kinds)
        counts, dropped = data.source.count(CountPairs(locator))
        filled = [np.count_nonzero(counts.any(axis=axis)) for axis in (1, 0)]
        if min(filled) >= n_piles:
            return locator, counts, dropped
    raise SplitError(
        f"{n_piles} folds or parts need as many values of {names[np.argmin(filled)]!r}, and there "
        f"are {min(filled)}. Ask for fewer."
    )


def _require_rows(data: DataToSplit, sizes: Array) -> None:
    if not sizes.all():
        raise SplitError(
            f"With {data.groups[0]!r}, some fold or part has no row whose two ids are both its "
            "own. Ask for fewer, or group by one of the columns."
        )
