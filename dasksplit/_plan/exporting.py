"""Export a table of each group's fold, which other tools can join with their data."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from dasksplit._base.errors import WITHOUT_A_TABLE, SplitError, listed, warn
from dasksplit._base.settings import refuse_large_table
from dasksplit._columns.blocks import INDEX
from dasksplit._columns.canonical import Keys, take_keys
from dasksplit._columns.key import Key
from dasksplit._output.tables import without_nanoseconds
from dasksplit._plan.fold_column import fold_codes, fold_values
from dasksplit._rules.locators import KeyListing
from dasksplit._rules.rule import Rule, Units
from dasksplit._rules.solution import Solution
from dasksplit._storage.layout import PLAN
from dasksplit._storage.paths import FsPath

_NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def fold_frame(solution: Solution, column: str) -> pd.DataFrame:
    """Return the table in pandas. Columns with nulls get nullable types, so integers stay exact."""
    names, table = _fold_table(solution, _listing(solution), column)
    columns = [c.to_pandas(types_mapper=_NULLABLE.get if c.null_count else None) for c in table]
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def export(solution: Solution, location: FsPath, column: str, overwrite: bool) -> None:
    """Write the table as Parquet or CSV, by the file's extension."""
    suffix = location.name.lower().rpartition(".")[2]
    if suffix not in ("parquet", "pq", "csv"):
        raise SplitError(f"{location} must end in .parquet or .csv, which chooses the format.")
    _refuse_destination(location, overwrite)
    listing = _listing(solution)
    _, table = _fold_table(solution, listing, column)
    if listing.nulls_are_keys:
        table = _with_nan_keys(table)
    table = without_nanoseconds(table, table.column_names)
    content = pa.BufferOutputStream()
    if suffix != "csv":
        pq.write_table(table, content)
    elif pa.large_binary() in table.schema.types:
        raise SplitError("CSV cannot hold keys that are bytes. Export to a .parquet file.")
    else:
        pyarrow.csv.write_csv(table, content)
    if location.local:
        location.fs.makedirs(location.parent.path, exist_ok=True)
    location.replace(content.getvalue().to_pybytes())


def _with_nan_keys(table: pa.Table) -> pa.Table:
    """Add a NaN copy of each row whose float key is null.

    A plan treats null and NaN as the same key, but a SQL join does not.
    """
    for at, field in enumerate(table.schema):
        if pa.types.is_floating(field.type) and table.column(at).null_count:
            nulls = table.filter(table.column(at).is_null())
            nans = nulls.set_column(at, field, nulls.column(at).fill_null(np.nan))
            table = pa.concat_tables([table, nans])
    return table


def _refuse_destination(location: FsPath, overwrite: bool) -> None:
    """Raise if the path is inside an output, is a folder, or may not be overwritten."""
    folder = location.parent
    while "=" in folder.name and not (folder / PLAN).exists():
        folder = folder.parent
    if (folder / PLAN).exists():
        raise SplitError(
            f"{location} is inside the output {folder}, whose readers would take it for data. "
            "Choose a file outside it."
        )
    if location.fs.isdir(location.path):
        raise SplitError(f"{location} is a folder. Give the name of a file for the table.")
    if location.exists() and not overwrite:
        raise SplitError(
            f"{location} already exists. Pass overwrite=True (--overwrite) to replace it."
        )


def _fold_table(
    solution: Solution, listing: KeyListing, column: str
) -> tuple[list[Hashable], pa.Table]:
    """Return the column names and the table.

    The names are returned separately, because Arrow needs strings but pandas allows any label.
    """
    rule = solution.rule
    keys, units = listing.keys, {rule.locators[0].unit: listing.units}
    added = [column] if rule.scheme.folds is not None else ["split", column]
    names = [*map(_column_name, listing.names), *added]
    # DuckDB and Spark ignore letter case in column names.
    if len({str(name).casefold() for name in names}) < len(names):
        raise SplitError(
            f"The table would have the columns {listed(names)}, two of which share a name. Name "
            'the fold column with column="..." (--column), or the key with on="..." (--on).'
        )
    if rule.scheme.folds is not None:
        pieces = [[*keys, fold_values(rule, rule.fold_codes(units), None)]]
    else:
        n_splits, n_keys = rule.scheme.n_splits, len(keys[0])
        refuse_large_table(
            n_splits * (sum(key.nbytes for key in keys) + 9 * n_keys),
            f"A table of {n_splits:,} splits by {n_keys:,} keys",
            "Take single splits with plan.assign(df, split=i)",
        )
        pieces = [_one_split(rule, keys, units, split) for split in range(n_splits)]
    return names, pa.concat_tables(pa.table(piece, list(map(str, names))) for piece in pieces)


def _one_split(rule: Rule, keys: Keys, units: Units, split: int) -> list[pa.Array]:
    """Return the table's columns for one split: the keys, the split's number and the side."""
    columns = [*keys, fold_values(rule, fold_codes(rule, units, split), split)]
    copies = np.maximum(rule.roles(units, split), 1)
    # A bootstrap may draw a group several times. List its key once for each draw, so that a join
    # repeats the group's rows.
    if copies.max() > 1:
        columns = take_keys(columns, np.arange(len(copies)).repeat(copies))
    *keys, folds = columns
    return [*keys, pa.array(np.full(len(folds), split, np.int64)), folds]


def _column_name(name: Hashable) -> Hashable:
    return "index" if name == INDEX else repr(name) if isinstance(name, Key) else name


def _listing(solution: Solution) -> KeyListing:
    """List the plan's keys, and warn of the rows that a join with them would get wrong."""
    locator, *others = solution.rule.locators
    listing, groups = None if others else locator.key_listing(), locator.group_table
    if listing is None or groups is None:
        raise SplitError(
            f"{solution.splitter} has no table of groups and folds: {locator.why_no_table}. "
            + WITHOUT_A_TABLE
        )
    if groups.dropping_labels and solution.dropped_rows:
        warn(
            f"The plan drops rows with a null in {listed(groups.dropping_labels.columns)}, which "
            "a table of keys cannot express. Filter them out after the join."
        )
    if listing.caveat:
        warn(listing.caveat)
    return listing
