"""Lay out the plans whose groups lie in a plane: cells on a map, and crossed ids in a grid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._keys.cells.key import cells_key
from dasksplit._keys.crossed import BUCKETS, crossed_key
from dasksplit._rules.locators import spread
from dasksplit._rules.narrowed import Narrowed
from dasksplit._rules.solution import Solution

_MOST_CELLS, _MOST_BUCKETS = 20_000, 60


class Map(NamedTuple):
    """Rectangles, each with the unit whose role colours it."""

    units: Array
    outlines: Array  # The left, bottom, right and top edges, in the shape (4, units).
    labels: tuple[str, str]
    aspect: float | None  # The length of a degree of latitude in degrees of longitude, on a map.


def map_of(solution: Solution, split: int) -> Map | None:
    """Return what to draw for one split, or None if the plan's groups are not in a plane."""
    locator, scheme = solution.rule.locators[0], solution.rule.scheme
    if crossed_key(locator.group_key):
        assert isinstance(scheme, Narrowed)
        first, second = (
            buckets[np.argsort(_sides(scheme, buckets, split), kind="stable")][
                spread(BUCKETS, _MOST_BUCKETS)
            ]
            for buckets in np.arange(2 * BUCKETS).reshape(2, -1)
        )
        x, y = np.divmod(np.arange(_MOST_BUCKETS**2), _MOST_BUCKETS)
        names = [f"{name}, ordered by side" for name in locator.required]
        units, outlines = np.column_stack([first[x], second[y]]), np.stack([x, y, x + 1, y + 1])
        return Map(units, outlines, (names[0], names[1]), None)
    key, groups = cells_key(locator.group_key), locator.group_table
    if not key or not groups or not locator.keeps_groups_whole:
        return None
    cells = np.asarray(groups.table.keys[0].drop_null())
    if not len(units := spread(len(cells), _MOST_CELLS)):
        return None
    outlines = key.grid.outlines(cells[units])
    # Keep a region that crosses the date line in one piece.
    shifted = outlines[::2] + 360 * (outlines[0] < 0)
    if np.ptp(shifted) < np.ptp(outlines[::2]) - 90:
        outlines[::2] = shifted
    aspect = 1 / max(np.cos(np.radians(outlines[1::2].mean())), 0.2)
    units = units[:, None] if isinstance(scheme, Narrowed) else units
    return Map(units, outlines, (str(key.columns[1]), str(key.columns[0])), float(aspect))


def _sides(scheme: Narrowed, units: Array, split: int) -> Array:
    return scheme.inner.fold_codes(units) if scheme.parts else -scheme.inner.roles(units, split)
