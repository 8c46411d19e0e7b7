"""Audit an output of dasksplit, with the checks that its plan calls for."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any
from urllib.parse import unquote

from dasksplit._audit.auditing import audit_planned, default_missing, in_role_order
from dasksplit._audit.checks.registry import column_options
from dasksplit._audit.report import AuditReports
from dasksplit._audit.request import AuditRequest, Columns
from dasksplit._audit.specs import part_order
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.parts import role_of
from dasksplit._engine.source import Source
from dasksplit._plan_file.archive import load_with_manifest
from dasksplit._rules.rule import TRAIN_TEST
from dasksplit._rules.solution import Solution
from dasksplit._sources.dataset import open_dataset
from dasksplit._sources.tables import as_source
from dasksplit._storage.layout import Manifest, split_number
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions


def audit_output(
    out: PathLike,
    *,
    groups: Columns = None,
    y: Columns = None,
    time: Columns = None,
    within: Columns = None,
    label_end: Hashable | None = None,
    ignore: Columns = None,
    missing: str | None = None,
    exact_keys: bool = False,
    storage_options: StorageOptions = None,
    **csv_options: Any,
) -> AuditReports:
    """Check an output folder of `Plan.write` for leaks.

    Parameters
    ----------
    out : str or path
        The output folder, local or at an fsspec URL.
    groups, y, time, within, label_end, ignore : optional
        As in `audit`. By default, the plan stored in the output chooses the checks. An argument
        replaces the planned check of the same kind.
    missing, exact_keys : optional
        As in `audit`. By default, null is treated as a key if the plan treated it as one.
    storage_options : dict, optional
        Passed to the filesystem.
    **csv_options
        Options for reading the files, as in `open_dataset`. The column arguments of any further
        registered checks are also accepted here.

    Returns
    -------
    AuditReports
        If the output has ``split=<i>`` folders, a report for each under that name. Otherwise, one
        report under ``""`` that compares all folds. The result is true only if every report is.

    Raises
    ------
    SplitError
        If `out` is not an output folder, has only one side, or lacks a column that must be checked.

    Examples
    --------
    >>> import tempfile
    >>> import dasksplit as ds
    >>> import pandas as pd
    >>> df = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3], "x": range(6)})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.GroupKFold(2).plan(df, groups="user").write(df, f"{folder}/folds")
    ...     reports = ds.audit_output(f"{folder}/folds")
    >>> reports.ok, reports[""].rows
    (True, {'fold=0': 3, 'fold=1': 3})
    """
    location = FsPath.of(out, storage_options)
    solution, manifest = (
        load_with_manifest(location) if location.fs.isdir(location.path) else (None, None)
    )
    if solution is None or manifest is None:
        raise SplitError(f"{location} is not an output folder. Give one, or two or more datasets.")
    columns = {"groups": groups, "y": y, "time": time, "within": within, "label_end": label_end}
    columns["ignore"] = ignore
    columns |= {name: csv_options.pop(name) for name in column_options() if name in csv_options}
    given = AuditRequest.of(columns, missing or default_missing(solution), exact_keys)
    # Outputs are in UTF-8 and start with their header, whatever the source was like.
    csv_options |= {"sep": manifest["separator"], "encoding": "utf-8", "skip_rows": 0}
    csv_options |= {"no_header": False, "format": None, "version": None, "infer_types": False}
    if quotes := manifest.get("shape", {}).get("quotes"):
        csv_options |= {
            "no_quotes": quotes == "none",
            "quotes": None if quotes == "none" else quotes,
        }

    reports = AuditReports()
    for split, folders in _side_folders(solution, manifest).items():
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
        ordered = _train_first(sides) if part_order(solution) else in_role_order(sides)
        number = split_number(split) if split else None
        report = reports[split] = audit_planned(ordered, given, solution, number)
        if only := manifest.get("only"):
            report.warnings.append(f"The output is partial: it holds only {listed(only)}.")
    return reports


def _train_first(sides: dict[str, Source]) -> dict[str, Source]:
    """Keep the planned order of parts in time, unless it puts train after a held-out part."""
    roles = [role for name in sides if (role := role_of(name))]
    if roles.count("train") != 1 or roles[0] == "train":
        return sides
    return {name: sides[name] for name in sorted(sides, key=lambda n: role_of(n) != "train")}


def _side_folders(solution: Solution, manifest: Manifest) -> dict[str, dict[str, str]]:
    """Return the folder of each side of each split, the earliest side first."""
    splits: dict[str, dict[str, str]] = {}
    for folder in sorted({file["path"].rpartition("/")[0] for file in manifest["files"]}):
        split, _, fold = folder.rpartition("/")
        splits.setdefault(split, {})[fold] = folder
    ordered = {}
    for split in sorted(splits, key=split_number):
        order = TRAIN_TEST if split else part_order(solution)
        parts = {unquote(fold.partition("=")[2]): fold for fold in splits[split]}
        names = [*(name for name in order if name in parts), *parts]
        ordered[split] = {n if split else parts[n]: splits[split][parts[n]] for n in names}
    return ordered
