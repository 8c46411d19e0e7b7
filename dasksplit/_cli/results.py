"""Print a plan or an output, as a table or as JSON."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any
from urllib.parse import unquote

import click
import pandas as pd

from dasksplit._core.record import Record
from dasksplit._core.schemes import Parts
from dasksplit._display import SHOWN, describe, table_text
from dasksplit._engine.config import setting


def print_result(record: Record, mark: dict[str, Any] | None, as_json: bool) -> None:
    """Print the sizes of the folds; with an output's mark, of the folds as they were written."""
    scheme = record.solution.rule.scheme
    most = setting("max-listed") if as_json or mark else SHOWN
    folds = record.fold_table(most)
    splits = record.split_table(range(min(scheme.n_splits, most)))
    if mark is not None:
        folds, splits = _as_written(record, mark, folds, splits)
    dropped = record.dropped_rows if mark is None else mark["dropped_rows"]

    if as_json:
        result = {
            "splitter": record.splitter,
            "n_splits": scheme.n_splits,
            "groups": record.groups,
            "y": record.labels.columns if record.labels else [],
            "seed": record.seed,
            "permutation": record.solution.permutation,
            "dropped_rows": dropped,
            "folds": None if folds is None else _records(folds),
            "splits": _records(splits),
        }
        click.echo(json.dumps(result, indent=2))
        return
    click.echo("\n".join(describe(record, dropped if mark else None)))
    if folds is not None:
        click.echo(table_text(folds, len(scheme.folds or ())))
    elif record.solution.sizes is not None:
        click.echo(table_text(splits, scheme.n_splits))


def _as_written(
    record: Record, mark: dict[str, Any], folds: pd.DataFrame | None, splits: pd.DataFrame
) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """Replace the planned sizes where the plan had none, or was applied to another table."""
    written: Counter[tuple[str, ...]] = Counter()
    for file in mark["files"]:
        folders = file["path"].split("/")[:-1]
        written[tuple(unquote(folder.partition("=")[2]) for folder in folders)] += file["rows"]

    scheme = record.solution.rule.scheme
    if scheme.folds is None:
        rows = {side: [written[str(at), side] for at in splits.index] for side in ("train", "test")}
    else:
        sizes = [written[(str(fold),)] for fold in scheme.folds]
        if folds is None or folds["rows"].tolist() != sizes:
            folds = pd.DataFrame({"rows": sizes}, pd.Index(scheme.folds, name="fold"))
        if isinstance(scheme, Parts):
            train, test = scheme.train_and_test
            rows = {"train": [sizes[train]], "test": [sizes[test]]}
        else:
            tests = sizes[: scheme.n_splits]
            rows = {"train": [written.total() - size for size in tests], "test": tests}
    found = pd.DataFrame(rows, splits.index).add_suffix("_rows")
    as_planned = record.solution.sizes is not None and (splits[found.columns] == found).all(
        axis=None
    )
    return folds, splits if as_planned else found


def _records(table: pd.DataFrame) -> Any:
    return json.loads(table.reset_index().to_json(orient="records", date_format="iso"))
