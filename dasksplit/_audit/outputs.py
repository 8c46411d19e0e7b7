"""Audit an output of dasksplit, with the checks that its plan calls for."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from dasksplit._audit.auditing import audit
from dasksplit._audit.report import AuditReport
from dasksplit._base.errors import SplitError
from dasksplit._plan.file import load_with_mark
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST
from dasksplit._sources.dataset import open_dataset
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions


def audit_output(
    out: PathLike,
    *,
    groups: Hashable | list[Hashable] | None = None,
    y: Hashable | list[Hashable] | None = None,
    time: Hashable | None = None,
    storage_options: StorageOptions = None,
    **csv_options: Any,
) -> dict[str, AuditReport]:
    """Check a folder that `Plan.write` made for leaks.

    Parameters
    ----------
    out : str or path
    groups, y, time : optional
        As in `audit`; by default the planned columns.
    storage_options, **csv_options
        As in `open_dataset`.

    Returns
    -------
    dict of str to AuditReport
        A report for each ``split=<i>`` or, under ``""``, one that compares all folds.
    """
    location = FsPath.of(out, storage_options)
    solution, mark = load_with_mark(location) if location.fs.isdir(location.path) else (None, None)
    if solution is None or mark is None:
        raise SplitError(f"{location} is not an output folder. Give one, or two or more datasets.")
    labels, times = solution.labels, solution.rule.locator(TimeLocator)
    checks: dict[str, Any] = {
        "groups": groups or solution.groups,
        "y": y or (labels.columns if labels and labels.edges is None else None),
        "time": time or (times.columns[0] if times else None),
    }
    # Outputs are in UTF-8 and start with their header, whatever the source was like.
    csv_options |= {"sep": mark["separator"], "encoding": "utf-8", "skip_rows": 0}

    splits: dict[str, dict[str, Any]] = {}
    for folder in dict.fromkeys(file["path"].rpartition("/")[0] for file in mark["files"]):
        split, _, fold = folder.rpartition("/")
        splits.setdefault(split, {})[fold] = open_dataset(
            str(location / folder), storage_options=storage_options, **csv_options
        )
    if "" in splits:
        return {"": audit(dict(sorted(splits[""].items())), **checks)}
    return {
        split: audit({s: folds[n] for s in TRAIN_TEST for n in folds if n.endswith(s)}, **checks)
        for split, folds in sorted(splits.items(), key=lambda item: int(item[0].partition("=")[2]))
    }
