"""Draw the README's chart: the seconds of dasksplit, DuckDB and Polars on the main jobs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

JOBS = {
    "int-key": "Plan, integer key",
    "string-key": "Plan, string key",
    "last-rows": "Plan, last rows of each user",
    "linked": "Plan, linked groups",
    "write": "Plan and write Parquet",
    "csv": "Plan and write CSV",
    "audit": "Audit five folds",
}
COLOURS = {"dasksplit": "#d9602b", "DuckDB": "#5f6b7a", "Polars": "#aab4c0"}
BAR = 0.27


def draw(seconds: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Save a bar chart of the seconds by suite and job title. A tool's first job stands for it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    suites = [name for name in JOBS if name in seconds]
    figure = Figure(figsize=(7.5, 0.6 * len(suites) + 0.8), layout="constrained")
    axes = figure.subplots()
    for offset, (tool, colour) in enumerate(COLOURS.items()):
        bars = {}
        for row, suite in enumerate(suites):
            if own := [taken for title, taken in seconds[suite].items() if title.startswith(tool)]:
                bars[row + offset * BAR] = own[0]
        drawn = axes.barh(list(bars), list(bars.values()), BAR, color=colour, label=tool)
        axes.bar_label(drawn, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks([row + BAR for row in range(len(suites))], [JOBS[name] for name in suites])
    axes.invert_yaxis()
    axes.set_xlabel("Seconds (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
