"""Audit an output of dasksplit, with the checks that its plan calls for."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any
from urllib.parse import unquote

from dasksplit._audit.auditing import audit_sources, in_role_order
from dasksplit._audit.checks import Checks, Columns
from dasksplit._audit.preparing import settle_dates
from dasksplit._audit.promises import part_order, planned_checks, planned_purge
from dasksplit._audit.purging import check_purge
from dasksplit._audit.report import AuditReports
from dasksplit._base.errors import SplitError, listed
from dasksplit._keys.linked import Linked
from dasksplit._plan.file import load_with_mark
from dasksplit._rules.rule import TRAIN_TEST
from dasksplit._rules.solution import Solution
from dasksplit._sources.dataset import as_source, open_dataset
from dasksplit._storage.layout import Mark, split_number
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions


def audit_output(
    out: PathLike,
    *,
    groups: Columns | Linked = None,
    y: Columns = None,
    time: Columns = None,
    within: Columns | Linked = None,
    label_end: Hashable | None = None,
    ignore: Columns = None,
    missing: str | None = None,
    exact_keys: bool = False,
    storage_options: StorageOptions = None,
    **csv_options: Any,
) -> AuditReports:
    """Check a folder that `Plan.write` made for leaks.

    Parameters
    ----------
    out : str or path
    groups, y, time, within, label_end, ignore : optional
        As in `audit`; by default, the checks of what the plan promises.
    missing, exact_keys : optional
        As in `audit`. Null is a key by default if it was one in the plan.
    storage_options, **csv_options
        As in `open_dataset`.

    Returns
    -------
    AuditReports
        A report for each ``split=<i>`` or, under ``""``, one that compares all folds. It is true
        only if all of them are.
    """
    location = FsPath.of(out, storage_options)
    solution, mark = load_with_mark(location) if location.fs.isdir(location.path) else (None, None)
    if solution is None or mark is None:
        raise SplitError(f"{location} is not an output folder. Give one, or two or more datasets.")
    missing = missing or ("group" if solution.rule.locators[0].missing == "group" else "error")
    given = Checks.of(groups, y, time, within, label_end, ignore, missing, exact_keys)
    # Outputs are in UTF-8 and start with their header, whatever the source was like.
    csv_options |= {"sep": mark["separator"], "encoding": "utf-8", "skip_rows": 0}
    csv_options |= {"no_header": False, "format": None, "version": None, "infer_types": False}
    if quotes := mark.get("shape", {}).get("quotes"):
        csv_options |= {
            "no_quotes": quotes == "none",
            "quotes": None if quotes == "none" else quotes,
        }

    reports = AuditReports()
    for split, folders in _side_folders(solution, mark).items():
        if len(folders) < 2:
            raise SplitError(
                f"{location / split} holds only {listed(list(folders))}, so there is "
                "nothing to compare."
            )
        sides = {}
        for side, folder in folders.items():
            path = str(location / folder)
            sides[side] = as_source(
                open_dataset(path, storage_options=storage_options, **csv_options)
            )
        first = next(iter(sides.values()))
        first.require([])  # Some formats find their columns here.
        checks, notes = planned_checks(solution, given, first.stored_columns)
        report = reports[split] = audit_sources(
            sides if part_order(solution) else in_role_order(sides), checks
        )
        if split and (purge := planned_purge(solution, split_number(split))):
            settle_dates(sides, purge.columns)
            check_purge(sides, purge, report)
        report.warnings += notes
        if only := mark.get("only"):
            report.warnings.append(f"The output is partial: it holds only {listed(only)}.")
    return reports


def _side_folders(solution: Solution, mark: Mark) -> dict[str, dict[str, str]]:
    """Return the folder of each side of each split, the earliest side first."""
    splits: dict[str, dict[str, str]] = {}
    for folder in sorted({file["path"].rpartition("/")[0] for file in mark["files"]}):
        split, _, fold = folder.rpartition("/")
        splits.setdefault(split, {})[fold] = folder
    ordered = {}
    for split in sorted(splits, key=split_number):
        order = TRAIN_TEST if split else part_order(solution)
        parts = {unquote(fold.partition("=")[2]): fold for fold in splits[split]}
        names = [*(name for name in order if name in parts), *parts]
        ordered[split] = {n if split else parts[n]: splits[split][parts[n]] for n in names}
    return ordered
