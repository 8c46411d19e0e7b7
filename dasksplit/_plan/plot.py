"""Draw a plan with matplotlib."""

from __future__ import annotations

import itertools
import textwrap
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import listed
from dasksplit._plan.display import SHOWN, describe
from dasksplit._plan.maps import map_of
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED, Scheme
from dasksplit._rules.solution import Solution

try:
    from matplotlib import pyplot as plt
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from matplotlib.ticker import EngFormatter, PercentFormatter
except ImportError as error:
    raise ImportError("Pictures need matplotlib: install dasksplit[plot].") from error

# Names come from the user's data, so a dollar sign must not start math text.
_STYLE: Any = {"text.parse_math": False, "font.size": 9}
_MAPS = 6
_UNITS = 150
_CLASSES = 8
_FEW_GAPS = 4
_LETTERS_PER_INCH = 11
_SIDE_COLOURS = {"train": "#4477aa", "test": "#ee7733", "not used": "#e4e4e4"}
_PART_COLOURS = ("#66ccaa", "#aa3377", "#ddcc55", "#332288", "#88ccee", "#777777")


def draw(solution: Solution) -> Figure:
    """Draw which data trains and tests in each split, with sizes and class shares if known."""
    scheme = solution.rule.scheme
    splits = range(min(scheme.n_splits, SHOWN))
    classes = [
        name.removeprefix("class_") for name in solution.measures if name.startswith("class_")
    ]
    panels = 1 + (solution.sizes is not None) + bool(classes)

    sides = [*scheme.parts.names, "not used"] if scheme.parts else list(_SIDE_COLOURS)
    sizes = solution.sizes
    if sizes is not None and not scheme.parts:
        sizes = scheme.train_test_sizes(sizes, splits)
    spare = itertools.cycle(_PART_COLOURS)
    colours = [_SIDE_COLOURS.get(side) or next(spare) for side in sides]
    if map_of(solution, 0):
        return _draw_maps(solution, sides, colours, sizes)
    units = _drawn_units(solution, splits)
    cells = np.stack([_side_numbers(scheme, units, split) for split in splits])

    with plt.rc_context(_STYLE):
        figure, grid = plt.subplots(
            1,
            panels,
            figsize=(4.5 + 2.4 * panels, 2.1 + 0.36 * max(len(splits), 3)),
            width_ratios=[2.4, 1, 1][:panels],
            sharey=True,
            squeeze=False,
            layout="constrained",
        )
        axes = grid[0]
        _add_title(figure, solution, SHOWN)
        _draw_units(axes[0], solution, units, cells, colours)
        shown = np.unique(np.append(cells, [0, 1] if sizes is None else range(sizes.shape[1])))
        _legend(axes[0], [sides[at] for at in shown], [colours[at] for at in shown])
        if sizes is not None:
            _draw_sizes(axes[1], sizes[:, :, 0], colours)
            if classes:
                _draw_classes(axes[2], sizes[:, :, -len(classes) :], classes, sides)
    return figure


def _side_numbers(scheme: Scheme, units: Array, split: int) -> Array:
    """Number each unit's side or part. The units that are not used come last."""
    if parts := scheme.parts:
        codes = scheme.fold_codes(units)
        return np.where(codes == NO_FOLD, len(parts.names), codes)
    roles = scheme.roles(units, split)
    return np.select([roles == TEST, roles == UNUSED], [1, 2])


def _add_title(figure: Figure, solution: Solution, shown: int) -> None:
    first = f"; the first {shown} are shown" if solution.rule.scheme.n_splits > shown else ""
    # Wrap the title here, because matplotlib's own wrapping parses it as math text.
    letters = int(figure.get_figwidth() * _LETTERS_PER_INCH)
    figure.suptitle("\n".join(textwrap.fill(line, letters) for line in describe(solution)) + first)


def _draw_maps(
    solution: Solution, sides: list[str], colours: list[Any], sizes: Array | None
) -> Figure:
    """Draw a map for each of the first splits."""
    scheme = solution.rule.scheme
    count = min(scheme.n_splits, _MAPS)
    shape = (-(-count // 3), min(count, 3))
    with plt.rc_context(_STYLE):
        figure = plt.figure(
            figsize=(max(3.6 * shape[1], 7), 1.6 + 3 * shape[0]), layout="constrained"
        )
        _add_title(figure, solution, _MAPS)
        for split in range(count):
            ax, drawn = figure.add_subplot(*shape, split + 1), map_of(solution, split)
            assert drawn is not None and sizes is not None
            corners = drawn.outlines[[[0, 1], [2, 1], [2, 3], [0, 3]]].transpose(2, 0, 1)
            shades = np.array(colours)[_side_numbers(scheme, drawn.units, split)]
            ax.add_collection(PolyCollection(corners, facecolors=shades, edgecolors="face", lw=0.3))
            ax.autoscale_view()
            rows = ", ".join(
                f"{side} {n:,}" for side, n in zip(sides, sizes[split, :, 0], strict=False)
            )
            ax.set_title(textwrap.fill(f"split {split}: {rows}", 50), fontsize=9)
            ax.set(xlabel=drawn.labels[0], ylabel=drawn.labels[1], aspect=drawn.aspect or 1)
            if drawn.aspect is None:
                ax.set(xticks=[], yticks=[])
        patches = [Patch(color=colour) for colour in colours]
        figure.legend(patches, sides, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _drawn_units(solution: Solution, splits: range) -> Array:
    """Return the units to draw: an even sample, plus the edges of gaps that it could miss."""
    scheme, units = solution.rule.scheme, solution.rule.locators[0].sample(_UNITS)
    if (edges := scheme.edges(splits)) is None:
        return units
    moments = units.reshape(len(units), -1)[:, 0]
    moments = np.union1d(moments, edges[(edges > moments[0]) & (edges < moments[-1])])
    return moments if units.ndim == 1 else moments[:, None]


def _axis(ax: Any, solution: Solution, units: Array) -> tuple[Array, str]:
    """Set up the x axis, and return the edges of the drawn units and the axis label."""
    rule, locator = solution.rule, solution.rule.locators[0]
    if times := rule.by_time:
        starts = [times.timestamp(at) for at in units[:, 0]]
        if not times.is_numeric:
            ax.xaxis_date()
            ax.tick_params(axis="x", labelrotation=30)
            starts = ax.convert_xunits([start.tz_localize(None) for start in starts])
        narrowed = times.columns[1:] + solution.groups
        note = f" (rows left out by {listed(narrowed)} are counted, not drawn)" if narrowed else ""
        return np.append(starts, starts[-1] + 1e-9), f"{times.columns[0]}{note}"
    label = locator.axis_label
    if rule.by_hash:
        return np.linspace(0, 1, len(units) + 1), label
    if locator.group_key and not locator.keeps_groups_whole and solution.sizes is not None:
        rows, groups = solution.sizes[0, :, 0], solution.sizes[0, :, 1].max()
        return np.append(0, rows.cumsum()) / groups, label
    count = int(units[-1]) + 1
    if count > len(units):
        label += f" ({len(units)} of {count:,} drawn)"
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return np.append(units, count), label


def _draw_units(
    ax: Any, solution: Solution, units: Array, cells: Array, colours: list[Any]
) -> None:
    """Draw one band for each split, coloured by the side or part of each unit."""
    edges, label = _axis(ax, solution, units)
    for split, row in enumerate(cells):
        band = (split - 0.4, split + 0.4)
        shades = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5}
        ax.pcolorfast(edges, band, row[None], **shades)
        # A gap of one hour in a year is thinner than a pixel, so also mark gaps with lines.
        starts = run_starts(row)
        middles = (edges[starts] + edges[np.append(starts[1:], len(row))]) / 2
        gaps = middles[row[starts] == len(colours) - 1]
        if len(gaps) <= _FEW_GAPS:
            ax.vlines(gaps, *band, colours[-1], lw=1.5)
    ax.set(xlabel=label, ylabel="split", yticks=range(len(cells)), ylim=(len(cells) - 0.5, -0.5))
    ax.set_xlim(edges[0], edges[-1])


def _bars(n_splits: int, n_sides: int, side: int) -> dict[str, Any]:
    """Return the positions and the height of one side's bars."""
    height = 0.8 / n_sides
    return {"y": np.arange(n_splits) - 0.4 + height * (side + 0.5), "height": 0.9 * height}


def _draw_sizes(ax: Any, rows: Array, colours: list[Any]) -> None:
    for side, counts in enumerate(rows.T):
        bars = ax.barh(width=counts, color=colours[side], **_bars(len(rows), rows.shape[1], side))
        ax.bar_label(bars, [f"{count:,}" for count in counts], padding=2, fontsize=7)
    ax.set(xlabel="rows", xlim=(0, 1.45 * rows.max()))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_classes(ax: Any, counts: Array, classes: list[str], sides: list[str]) -> None:
    if len(classes) > _CLASSES:
        rest = counts[:, :, _CLASSES - 1 :].sum(axis=2, keepdims=True)
        counts = np.concatenate([counts[:, :, : _CLASSES - 1], rest], axis=2)
        classes = [*classes[: _CLASSES - 1], "others"]
    shares = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)
    lefts = shares.cumsum(axis=2) - shares
    colours = list(plt.cm.viridis(np.linspace(0.15, 0.9, len(classes))))
    for side, label in np.ndindex(shares.shape[1:]):
        bars = _bars(len(shares), shares.shape[1], side)
        ax.barh(
            width=shares[:, side, label], left=lefts[:, side, label], color=colours[label], **bars
        )
    ax.set(xlabel=f"classes in {', '.join(sides[: shares.shape[1]])}", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, classes, colours)


def _legend(ax: Any, names: list[str], colours: list[Any]) -> None:
    ax.legend(
        [Patch(color=colour) for colour in colours],
        [name[:24] for name in names],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if max(map(len, names)) <= 10 else 1,
        frameon=False,
        borderpad=0,
        handlelength=1,
        columnspacing=1,
    )
