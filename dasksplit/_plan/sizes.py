"""Report the planned or written sizes of the folds, as text or as plain values."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable
from typing import Any
from urllib.parse import unquote

import pandas as pd

from dasksplit._base.errors import listed
from dasksplit._base.settings import setting
from dasksplit._columns.key import Key
from dasksplit._plan.display import SHOWN, describe, table_text
from dasksplit._rules.solution import Solution
from dasksplit._storage.layout import Manifest


def _tables(
    solution: Solution, manifest: Manifest | None, most: int
) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """Return the sizes of the first folds, if they are known, and of the first splits."""
    scheme = solution.rule.scheme
    folds = solution.fold_table(most)
    splits = solution.split_table(range(min(scheme.n_splits, most)))
    return (folds, splits) if manifest is None else _as_written(solution, manifest, folds, splits)


def sizes_as_dict(solution: Solution, manifest: Manifest | None) -> dict[str, Any]:
    """Describe a plan or, with an output's manifest, the folds as they were written."""
    folds, splits = _tables(solution, manifest, setting("max-listed"))
    return {
        "splitter": solution.splitter,
        "n_splits": solution.rule.scheme.n_splits,
        "groups": _shown(solution.groups),
        "y": _shown(solution.labels.columns) if solution.labels else [],
        "seed": solution.seed,
        "permutation": solution.permutation,
        "dropped_rows": solution.dropped_rows if manifest is None else manifest["dropped_rows"],
        "folds": None if folds is None else _rows(folds),
        "splits": _rows(splits),
        **({"only": manifest["only"]} if manifest and manifest["only"] else {}),
    }


def _shown(names: list[Hashable]) -> list[Hashable]:
    return [repr(name) if isinstance(name, Key) else name for name in names]


def sizes_as_parts(
    solution: Solution, manifest: Manifest | None
) -> tuple[list[str], pd.DataFrame | None, int]:
    """Return what `dasksplit show` prints: text lines, a table's first rows, and its length."""
    scheme = solution.rule.scheme
    folds, splits = _tables(solution, manifest, setting("max-listed") if manifest else SHOWN)
    lines = describe(solution, manifest["dropped_rows"] if manifest else None)
    if manifest and manifest["only"]:
        lines.append(f"The output is partial: it holds only {listed(manifest['only'])}.")
    if folds is not None:
        return lines, folds, len(scheme.folds or ())
    return (lines, None, 0) if solution.sizes is None else (lines, splits, scheme.n_splits)


def sizes_as_text(solution: Solution, manifest: Manifest | None) -> str:
    """Format the result of `sizes_as_parts` as plain text."""
    lines, table, total = sizes_as_parts(solution, manifest)
    return "\n".join(lines if table is None else [*lines, table_text(table, total)])


def _as_written(
    solution: Solution, manifest: Manifest, folds: pd.DataFrame | None, splits: pd.DataFrame
) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """Return the sizes by fold and by split, according to an output's manifest.

    The planned tables have more columns, so they are kept if their row counts match the manifest.
    They do not match if the plan counted no rows, or was applied to another table.
    """
    written: Counter[tuple[str, ...]] = Counter()
    unwritten = ({"path": f"{name}/", "rows": rows} for name, rows in manifest["unwritten"].items())
    for file in (*manifest["files"], *unwritten):
        folders = file["path"].split("/")[:-1]
        written[tuple(unquote(folder.partition("=")[2]) for folder in folders)] += file["rows"]

    scheme = solution.rule.scheme
    if scheme.folds is None:
        rows = {side: [written[str(at), side] for at in splits.index] for side in ("train", "test")}
    else:
        sizes = [written[(str(fold),)] for fold in scheme.folds]
        if folds is None or folds["rows"].tolist() != sizes:
            folds = pd.DataFrame({"rows": sizes}, pd.Index(scheme.folds, name="fold"))
        parts = scheme.parts
        if parts and not parts.knows_train:
            rows = {name: [size] for name, size in zip(parts.names, sizes, strict=True)}
        elif parts:
            train, test = parts.train_and_test
            rows = {"train": [sizes[train]], "test": [sizes[test]]}
        else:
            tests = sizes[: scheme.n_splits]
            rows = {"train": [written.total() - size for size in tests], "test": tests}
    found = pd.DataFrame(rows, splits.index).add_suffix("_rows")
    as_planned = solution.sizes is not None and (splits[found.columns] == found).all(axis=None)
    return folds, splits if as_planned else found


def _rows(table: pd.DataFrame) -> Any:
    return json.loads(table.reset_index().to_json(orient="records", date_format="iso"))
