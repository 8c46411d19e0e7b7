"""Open a file, folder or glob as a dataset."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import dask.dataframe as dd
from dask.base import is_dask_collection
from dask.utils import format_bytes

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._engine.source import Source
from dasksplit._frames.source import Attached, FrameSource, name_columns
from dasksplit._sources.csv import CsvSource
from dasksplit._sources.csv_records import Dialect
from dasksplit._sources.delta import DeltaSource
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.formats import OTHER_FORMATS, data_files, format_suffix, is_parquet
from dasksplit._sources.lake_tables import is_delta_table, refuse_table_files
from dasksplit._sources.parquet import ParquetSource
from dasksplit._sources.to_dask import lazy_frame
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions

_FORMATS = ("parquet", "csv", "tsv")


class Dataset:
    """Files that are planned, written and audited in Arrow, so that every type is kept.

    A dataset comes from `open_dataset`, and stands for the files as they were then.
    """

    def __init__(self, source: FileSource) -> None:
        self._source = source

    @property
    def columns(self) -> list[str]:
        """The names of the columns, those of hive directories included."""
        return list(self._source.declared.names)

    def to_dask(self) -> dd.DataFrame:
        """Return the rows as a lazy frame, in which text stays text and integers may be null.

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
    source: PathLike,
    *,
    format: str | None = None,
    storage_options: StorageOptions = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    no_quotes: bool = False,
    time_format: str | None = None,
    version: int | None = None,
) -> Dataset:
    """Open files for splitting. Only their footers or first lines are read.

    Parameters
    ----------
    source : str or path
        A file, folder or glob, local or at an fsspec URL.
    format : {"parquet", "csv", "tsv"}, optional
        What the files are, where their extension does not say.
    storage_options : dict, optional
        Passed to the filesystem.
    sep : str, optional
        The separator of CSV, or "tab". By default it goes by the extension.
    encoding : str, default "utf-8"
        The encoding of CSV.
    skip_rows : int, default 0
        The lines above the header.
    no_quotes : bool, default False
        Whether quotes in CSV are ordinary characters.
    time_format : str, optional
        How text times are written, such as ``"%d/%m/%Y"``, or the unit of numbers that count
        from 1970: ``"epoch-s"``, ``"epoch-ms"``, ``"epoch-us"`` or ``"epoch-ns"``.
    version : int, optional
        The version of a Delta table; by default the latest.

    Returns
    -------
    Dataset
    """
    if format not in (None, *_FORMATS):
        raise SplitError(f"format must be one of {listed(_FORMATS)}, not {format!r}.")
    location = FsPath.of(source, storage_options)
    if is_delta_table(location):
        return Dataset(DeltaSource(location, version, time_format))
    if version is not None:
        raise SplitError(f"{location} is not a Delta table, so it has no version {version}.")
    files, skipped = data_files(location, format)
    refuse_table_files(location, files)
    if skipped:
        warn(f"Skipped {listed(skipped, 5)} in {location}: not Parquet, CSV or TSV by their names.")
    if not files:
        raise SplitError(f"{location} holds no Parquet, CSV or TSV files.")
    by_format = {format == "parquet" if format else is_parquet(file): file for file in files}
    if len(by_format) > 1:
        raise SplitError(
            f"{location} holds both Parquet ({by_format[True].location.name}) and text "
            f"({by_format[False].location.name}). Choose with a glob, such as "
            f"'{location}/**/*.parquet'."
        )
    if True in by_format:
        return Dataset(ParquetSource(location, files, format, time_format))
    suffix = f".{format}" if format else format_suffix(files[0].location)
    if suffix in OTHER_FORMATS:
        raise SplitError(f"{location} is not Parquet, CSV or TSV. Save it in one of those formats.")
    sep = sep or ("tab" if suffix in (".tsv", ".tab") else ",")
    dialect = Dialect("\t" if sep in ("tab", r"\t") else sep, encoding, skip_rows, not no_quotes)
    return Dataset(CsvSource(location, files, format, time_format, dialect))


def as_source(data: Any, attached: Attached | None = None) -> Source:
    """Return a dataset or a Dask frame in the form that the engine scans."""
    return data._source if isinstance(data, Dataset) else FrameSource(data, attached)


def as_frame(data: Any) -> Any:
    """Return a dataset as a Dask frame, and anything else as it is."""
    return data.to_dask() if isinstance(data, Dataset) else data


def is_lazy(data: Any) -> bool:
    """Tell a dataset or a Dask collection from data in memory."""
    return isinstance(data, Dataset) or is_dask_collection(data)


def resolve_columns(data: Any, given: Any, role: str, attached: Attached) -> list[Hashable]:
    """Resolve `y` or `groups` to column names, adding to `attached` what a frame lacks."""
    if not isinstance(data, Dataset):
        return name_columns(data, given, role, attached)
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"With a Dataset, {role} must be a column's name, or a list of names.")
    return list(dict.fromkeys(map(data._source.resolve, names)))
