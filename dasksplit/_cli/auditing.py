"""Audit files: an output of dasksplit, or any two or more datasets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from dasksplit._audit import audit_sources
from dasksplit._audit.report import AuditReport
from dasksplit._cli.options import column_names, place, read_options
from dasksplit._core.errors import SplitError
from dasksplit._core.locators import TimeLocator
from dasksplit._core.rule import SIDES
from dasksplit._io import plan_file
from dasksplit._io.datasets import ReadOptions, open_dataset
from dasksplit._io.layout import PLAN, read_mark
from dasksplit._io.storage import Place


def audit_paths(paths: Sequence[str], options: dict[str, Any]) -> AuditReport:
    """Audit datasets against each other."""
    if len(set(paths)) < len(paths):
        raise SplitError("A path is given twice. Name each side once.")
    sides = {path: place(path, options) for path in paths}
    return _audit(sides, options, read_options(options, [options["time"]]))


def audit_output(path: str, options: dict[str, Any]) -> dict[str, AuditReport]:
    """Audit the folds of an output, or each of its splits, by default on the planned columns."""
    out = place(path, options)
    if not out.fs.isdir(out.path):
        raise SplitError(f"{out} is not an output folder. Give one, or two or more datasets.")
    mark = read_mark(out)
    record = plan_file.load(out / PLAN)
    locator = record.solution.rule.locator
    by_class = record.labels is not None and record.labels.edges is None
    planned = {
        "groups": record.groups,
        "y": record.labels.columns if record.labels and by_class else [],
        "time": locator.columns[0] if isinstance(locator, TimeLocator) else None,
    }
    options = options | {name: options[name] or value for name, value in planned.items()}
    # Outputs are in UTF-8 and start with their header, whatever the source was like.
    reading = replace(
        read_options(options, [options["time"]]),
        separator=mark["separator"],
        encoding="utf-8",
        skip_rows=0,
    )

    splits: dict[str, dict[str, Place]] = {}
    for folder in dict.fromkeys(file["path"].rpartition("/")[0] for file in mark["files"]):
        split, _, fold = folder.rpartition("/")
        splits.setdefault(split, {})[fold] = out / folder
    if "" in splits:
        return {"": _audit(dict(sorted(splits[""].items())), options, reading)}
    return {
        split: _audit(
            {side: folds[n] for side in SIDES for n in folds if n.endswith(side)}, options, reading
        )
        for split, folds in sorted(splits.items(), key=lambda item: int(item[0].partition("=")[2]))
    }


def _audit(sides: dict[str, Place], options: dict[str, Any], reading: ReadOptions) -> AuditReport:
    sources = {name: open_dataset(side, reading) for name, side in sides.items()}
    first = next(iter(sources.values()))
    keys: list[list[Hashable]] = [
        column_names([str(name) for name in options[role]], first) for role in ("groups", "y")
    ]
    return audit_sources(sources, keys[0], keys[1], options["time"])
