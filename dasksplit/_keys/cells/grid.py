"""Divide the globe into cells of about equal area, and find the cells near a point.

Each pole has a round cell. Between them lie bands of latitude of equal height, and each band is cut
into as many cells as its area holds. Cells are numbered band by band from the south, and eastwards
from the date line. `docs/formats.md` defines the grid, which saved plans rely on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dasksplit._base.arrays import Array, code_type, starts_of

EARTH_KM = 6371.0088  # The mean radius.
# The smallest radius of curvature. With it, a buffer is also wide enough on the true ellipsoid.
_TIGHTEST_KM = 6335.439
_ROWS_IN_CACHE, _MOST_LISTED = 2**15, 2**23


class Points(NamedTuple):
    """Coordinates in degrees, with longitudes from -180 up to but not including 180."""

    latitudes: Array
    longitudes: Array

    def take(self, rows: Array | slice) -> Points:
        """Select some of the points."""
        return Points(self.latitudes[rows], self.longitudes[rows])

    def in_space(self) -> Array:
        """Return the points on the unit sphere, in the shape (points, 3)."""
        north, east = np.radians(self)
        return np.column_stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """The bands for one size of cell. The first and the last are the cells at the poles."""

    edges: Array  # The southern edge of each band, and then the north pole.
    widths: Array  # The number of cells in each band.
    starts: Array  # The number of each band's first cell.

    @property
    def height(self) -> float:
        """The height of a band, in degrees."""
        return float(self.edges[2] - self.edges[1])

    def bands(self, latitudes: Array) -> Array:
        """Return the band of each latitude."""
        bands = ((latitudes - self.edges[1]) / self.height + 1).astype(np.intp)
        return bands.clip(0, len(self.widths) - 1, out=bands)

    def cells(self, points: Points) -> Array:
        """Return the cell of each point."""
        cells = np.empty(len(points.latitudes), np.int64)
        for start in range(0, len(cells), _ROWS_IN_CACHE):
            window = slice(start, start + _ROWS_IN_CACHE)
            bands = self.bands(points.latitudes[window])
            widths = self.widths.take(bands)
            columns = _turns(points.longitudes[window], widths).astype(np.int64)
            cells[window] = self.starts.take(bands) + np.minimum(columns, widths - 1)
        return cells

    def bands_of(self, cells: Array) -> Array:
        """Return the band of each cell."""
        return self.starts.searchsorted(cells, side="right") - 1

    def outlines(self, cells: Array) -> Array:
        """Return the west, south, east and north edge of each cell, in the shape (4, cells)."""
        bands = self.bands_of(cells)
        step = 360 / self.widths[bands]
        west = (cells - self.starts[bands]) * step - 180
        return np.stack([west, self.edges[bands], west + step, self.edges[bands + 1]])


def _turns(longitudes: Array, widths: Array) -> Array:
    """Return how many cells east of the date line each longitude is."""
    return np.asarray((longitudes + 180) / 360 * widths)


@lru_cache(4)
def grid_of(km: float) -> Grid:
    """Return the grid whose cells have about the area of a square with this side."""
    side = km / EARTH_KM
    cap = math.degrees(side / math.sqrt(math.pi))
    n_bands = max(round((180 - 2 * cap) / math.degrees(side)), 1)
    edges = np.concatenate([[-90], np.linspace(cap - 90, 90 - cap, n_bands + 1), [90]])
    areas = 2 * np.pi * np.diff(np.sin(np.radians(edges)))
    widths = np.maximum(np.rint(areas / side**2), 1).astype(np.int64)
    return Grid(edges, widths, starts_of(widths))


class Neighbours:
    """Finds which of some `cells` come within `km` of each point.

    In each band, the cells near a point are one run, which may cross the date line. So `order`
    lists the positions of each band's cells twice, and a run is always one range of that list.
    """

    def __init__(self, grid: Grid, cells: Array, km: float) -> None:
        self._grid, self._radius = grid, km / _TIGHTEST_KM
        self._edges, bands = np.radians(grid.edges), grid.bands_of(cells)
        laps = np.concatenate([cells, cells + grid.widths[bands]]) + np.tile(grid.starts[bands], 2)
        by_lap = laps.argsort()
        self._laps = laps[by_lap]
        self.order = (by_lap % max(len(cells), 1)).astype(code_type(len(laps)))
        self._reach = math.ceil(math.degrees(self._radius) / grid.height)  # In bands, each way.
        # Looking a place up is many times faster than searching for it.
        n_laps = 2 * int(grid.starts[-1] + 1)
        self._table = None
        if n_laps <= min(_MOST_LISTED, 100 * len(laps)):
            self._table = self._laps.searchsorted(np.arange(n_laps + 1)).astype(self.order.dtype)

    def _places(self, laps: Array) -> Array:
        return self._laps.searchsorted(laps) if self._table is None else self._table.take(laps)

    def ranges(self, points: Points) -> Array:
        """Return a start and a stop in `order` for each band in reach, and for each point.

        The shape is (bands * 2, points). A range of only the point's own cell is left empty.
        """
        found = np.zeros((2 * self._reach + 1, 2, len(points.latitudes)), self.order.dtype)
        for start in range(0, found.shape[2], _ROWS_IN_CACHE):
            window = slice(start, start + _ROWS_IN_CACHE)
            self._fill(found[:, :, window], points.take(window))
        return found.reshape(2 * len(found), -1)

    def _fill(self, found: Array, points: Points) -> None:
        grid, degrees, (latitudes, longitudes) = self._grid, math.degrees(self._radius), points
        own, lowest, highest = (grid.bands(latitudes + by) for by in (0, -degrees, degrees))
        north = np.radians(latitudes)
        cosines = np.cos(north)
        # The latitude at which the circle around a point spans the most longitude.
        widest = np.arcsin((np.sin(north) / math.cos(self._radius)).clip(-1, 1))
        for step, (starts, stops) in enumerate(found, -self._reach):
            rows = np.flatnonzero((lowest <= own + step) & (own + step <= highest))
            bands = own[rows] + step
            at = widest[rows].clip(self._edges.take(bands), self._edges.take(bands + 1))
            # The haversine formula, solved for the difference in longitude.
            left = math.sin(self._radius / 2) ** 2 - np.sin((at - north[rows]) / 2) ** 2
            share = (left / (cosines[rows] * np.cos(at))).clip(0, 1)
            span, widths = np.degrees(2 * np.arcsin(np.sqrt(share))), grid.widths[bands]
            west, east = (
                np.floor(_turns(longitudes[rows] + by, widths)).astype(np.int64)
                for by in (-span, span)
            )
            wanted = np.flatnonzero(east > west) if step == 0 else slice(None)
            first = (2 * grid.starts[bands] + west + widths * (west < 0))[wanted]
            count = np.minimum(east - west + 1, widths)[wanted]
            starts[rows[wanted]] = self._places(first)
            stops[rows[wanted]] = self._places(first + count)
