"""The key for cells on the globe, and the public function that makes it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.key import Countable, Key
from dasksplit._keys.cells.buffer import add_buffer
from dasksplit._keys.cells.grid import Grid, Neighbours, Points, grid_of
from dasksplit._rules.solution import Solution

_SMALLEST_KM, _LARGEST_KM = 0.01, 5000
_MOST_CELLS_IN_BUFFER = 25  # Each row takes memory for every band that its buffer reaches.


@dataclass(frozen=True)
class Cells(Key, kind="cells"):
    """The key that `cells` returns. A row's value is the number of its cell."""

    km: float
    buffer_km: float

    @property
    def grid(self) -> Grid:
        """The grid of cells."""
        return grid_of(self.km)

    @property
    def stands_alone(self) -> bool:
        return self.buffer_km > 0

    def points(self, block: Block) -> tuple[Points, Array | None]:
        """Return the rows' coordinates, and a mask of the rows with a null, whose point is 0, 0."""
        north, no_north = _degrees(block, self.columns[0], 90)
        east, no_east = _degrees(block, self.columns[1], 180)
        if len(east) and east.max() == 180:
            east = np.where(east == 180, -180.0, east)
        nulls = [mask for mask in (no_north, no_east) if mask is not None]
        return Points(north, east), np.any(nulls, axis=0) if nulls else None

    def read(self, block: Block) -> pa.Array:
        points, is_null = self.points(block)
        return pa.array(self.grid.cells(points), mask=is_null)

    def neighbours(self, cells: pa.Array) -> Neighbours:
        """Return what finds, among these sorted values of the key, those in a point's buffer."""
        return Neighbours(self.grid, np.asarray(cells.drop_null()), self.buffer_km)

    def describe(self, value: Any) -> Any:
        if value is None:
            return None
        west, south, east, north = self.grid.outlines(np.array([value]))[:, 0]
        return f"the cell at {(south + north) / 2:.6g}, {(west + east) / 2:.6g}"

    def finish_plan(self, solution: Solution, rows: Countable) -> None:
        if self.buffer_km:
            add_buffer(solution, rows)

    def __repr__(self) -> str:
        buffer = f", buffer_km={self.buffer_km:g}" * bool(self.buffer_km)
        return f"cells({self.columns[0]!r}, {self.columns[1]!r}, km={self.km:g}{buffer})"


def _degrees(block: Block, name: Hashable, most: int) -> tuple[Array, Array | None]:
    """Read a coordinate, with 0 for a null. Also return a mask of the nulls, if there are any."""
    column = block.array(name)
    numbers = column if pa.types.is_floating(column.type) else block.numbers(name)
    values, is_null = numbers.to_numpy(zero_copy_only=False).astype(np.float64, copy=False), None
    if np.isnan(lowest := values.min(initial=0)):
        values = np.where(is_null := np.isnan(values), 0, values)
        lowest = values.min()
    if max(-lowest, values.max(initial=0)) > most:
        kind, fix = (
            ("latitude", "Name the latitude first, and give it in degrees")
            if most == 90
            else ("longitude", "Give it in degrees, and subtract 360 from those above 180")
        )
        raise SplitError(
            f"Column {name!r} holds {values[np.abs(values).argmax()]:g}, but a {kind} is between "
            f"-{most} and {most}. {fix}."
        )
    return values, is_null


def cells_key(groups: Sequence[Hashable]) -> Cells | None:
    """Return the `cells` key, if that is all of the groups."""
    return groups[0] if len(groups) == 1 and isinstance(groups[0], Cells) else None


@dataclass(frozen=True, eq=False)
class NearCells:
    """Tells which rows of a block are in one of some sorted cells, or in the buffer around one."""

    key: Cells
    cells: pa.Array

    def __call__(self, block: Block) -> Array:
        points, is_null = self.key.points(block)
        ranges = self.key.neighbours(self.cells).ranges(points)
        is_inside = np.isin(self.key.grid.cells(points), np.asarray(self.cells))
        is_near = is_inside | (ranges[::2] < ranges[1::2]).any(axis=0)
        return np.asarray(is_near if is_null is None else is_near & ~is_null)


def cells(lat: Hashable, lon: Hashable, *, km: float = 50, buffer_km: float = 0) -> Cells:
    """Group rows by cells of about equal area on the globe.

    Pass the result as ``groups``.

    Parameters
    ----------
    lat, lon : str
        The columns of latitudes from -90 to 90, and of longitudes from -180 to 180.
    km : float, default 50
        The side of a cell, from 0.01 to 5,000.
    buffer_km : float, default 0
        Leave out of train the rows within this distance of a test cell. It is at most 25 times
        `km`, and at most 5,000.

    Returns
    -------
    Cells
        A key to pass as ``groups``.

    Examples
    --------
    The first two places are 22 km apart, on either side of the date line.

    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"lat": [0, 0, 48], "lon": [-179.9, 179.9, 2]})
    >>> places = ds.cells("lat", "lon", km=50, buffer_km=30)
    >>> [train.tolist() for train, _ in ds.LeaveOneGroupOut().split(df, groups=places)]
    [[2], [2], [0, 1]]
    """
    if not all(isinstance(name, str | int | tuple) for name in (lat, lon)) or lat == lon:
        raise TypeError('cells takes the names of two columns, as in cells("lat", "lon").')
    _check_km("km (--km)", km, _SMALLEST_KM, _LARGEST_KM, "")
    most = min(_MOST_CELLS_IN_BUFFER * km, _LARGEST_KM)
    _check_km("buffer_km (--buffer-km)", buffer_km, 0, most, " For a wider one, use larger cells.")
    return Cells((lat, lon), float(km), float(buffer_km))


def _check_km(name: str, value: float, least: float, most: float, advice: str) -> None:
    if not isinstance(value, Real) or isinstance(value, bool) or not least <= value <= most:
        raise SplitError(f"{name} must be from {least:g} to {most:g}; got {value!r}.{advice}")
