"""Open a file, folder or glob as a dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import dask.dataframe as dd
from dask.utils import format_bytes

from dasksplit._base.errors import SplitError, listed
from dasksplit._sources.base import FileSource, ReadOptions
from dasksplit._sources.registry import open_source
from dasksplit._sources.to_dask import lazy_frame
from dasksplit._storage.paths import PathLike, StorageOptions

if TYPE_CHECKING:
    import pyiceberg.table


class Dataset:
    """Files that are planned, written and audited in Arrow, so that every type is kept.

    A dataset comes from `open_dataset`, and stands for the files as they were then.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dasksplit as ds
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "events.csv")
    ...     _ = path.write_text("user,amount\\n007,5\\n7,3\\n")
    ...     data = ds.open_dataset(path)
    ...     users = data.to_dask()["user"].compute()
    >>> data.columns
    ['user', 'amount']
    >>> users.tolist()
    ['007', '7']
    """

    def __init__(self, source: FileSource) -> None:
        self._source = source

    @property
    def columns(self) -> list[str]:
        """The names of the columns, those of hive directories included."""
        return list(self._source.declared.names)

    def to_dask(self) -> dd.DataFrame:
        """Return the rows as a lazy frame, in which text stays text and integers may be null.

        Columns of text that is written in the dataset's `time_format` become timestamps.

        Returns
        -------
        dask.dataframe.DataFrame
        """
        return lazy_frame(self._source)

    def __repr__(self) -> str:
        source, files = self._source, len(self._source.files)
        size = format_bytes(sum(file.size for file in source.files))
        columns = [f"{field.name}: {field.type}" for field in source.declared]
        return (
            f"<Dataset {str(source.location)!r}: {files:,} {source.format} file{'s' * (files != 1)}"
            f", {size}, {len(columns):,} columns: {listed(columns, 20)}>"
        )


def open_dataset(
    source: PathLike | pyiceberg.table.Table,
    *,
    format: str | None = None,
    storage_options: StorageOptions = None,
    sep: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool = False,
    no_quotes: bool = False,
    quotes: str | None = None,
    infer_types: bool = False,
    time_format: str | None = None,
    version: int | None = None,
) -> Dataset:
    """Open files, or a Delta or Iceberg table, for splitting.

    Only footers or first lines are read, and a table's log and deletes. What the options leave
    open about CSV is taken from its first lines, with a `SplitWarning` if it is not the default.

    Parameters
    ----------
    source : str, path or pyiceberg.table.Table
        A file, folder or glob, local or at an fsspec URL. An Iceberg table is given as a PyIceberg
        table, as its metadata file, or as its folder if that shows which metadata is current.
    format : {"parquet", "csv", "tsv", "jsonl", "arrow", "delta", "iceberg"}, optional
        What the files are, where their extension does not say.
    storage_options : dict, optional
        Passed to the filesystem. They win over the S3 properties of a PyIceberg table.
    sep : str, optional
        The separator of CSV, such as ";" or "::", or "tab".
    encoding : str, optional
        The encoding of text; by default UTF-8, or what a byte-order mark says.
    skip_rows : int, optional
        The lines above the header. With 0, the first line is the header whatever it looks like.
    no_header : bool, default False
        Whether CSV starts with data. Its columns are then ``column_1``, ``column_2`` and so on.
    no_quotes : bool, default False
        Whether quotes in CSV are ordinary characters.
    quotes : {"double", "backslash"}, optional
        How a quote is written inside a quoted cell.
    infer_types : bool, default False
        Whether CSV that is written as Parquet gets typed columns. The folds stay the same.
    time_format : str, optional
        How text times are written, such as ``"%d/%m/%Y"``, or the unit of numbers that count
        from 1970: ``"epoch-s"``, ``"epoch-ms"``, ``"epoch-us"`` or ``"epoch-ns"``.
    version : int, optional
        The version of a Delta table, or the id of an Iceberg snapshot; by default the current one.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> events = pd.DataFrame({"user": [1, 1, 2, 2, 3, 3], "amount": range(6)})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     events.to_parquet(f"{folder}/events.parquet")
    ...     data = ds.open_dataset(f"{folder}/events.parquet")
    ...     _ = ds.GroupKFold(3).plan(data, groups="user").write(data, f"{folder}/folds")
    ...     len(pd.read_parquet(f"{folder}/folds"))
    6
    """
    if no_quotes and quotes:
        raise SplitError(
            "no_quotes (--no-quotes) and quotes (--quotes) contradict each other. Leave one out."
        )
    separator = "\t" if sep in ("tab", r"\t") else sep or None
    quoting = "none" if no_quotes else quotes
    options = ReadOptions(
        format=format,
        storage_options=storage_options,
        separator=separator,
        encoding=encoding,
        skip_rows=skip_rows,
        no_header=no_header,
        quotes=quoting,
        infer_types=infer_types,
        time_format=time_format,
        version=version,
    )
    return Dataset(open_source(source, options))
