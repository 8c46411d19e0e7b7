"""Open a file, folder or glob as a dataset."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import dask.dataframe as dd
from dask.base import is_dask_collection
from dask.utils import format_bytes

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._engine.source import Source
from dasksplit._frames.source import Attached, FrameSource, name_columns
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.rule import Rule
from dasksplit._sources.arrow_ipc import ArrowSource
from dasksplit._sources.csv import CsvSource
from dasksplit._sources.csv_layout import CsvOptions
from dasksplit._sources.delta import DeltaSource
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import DataFile
from dasksplit._sources.formats import FORMATS, format_of, list_source, refuse_unreadable
from dasksplit._sources.json_lines import JsonLinesSource
from dasksplit._sources.lake_tables import is_delta_table, refuse_table_files
from dasksplit._sources.parquet import ParquetSource
from dasksplit._sources.to_dask import lazy_frame
from dasksplit._storage.paths import FsPath, PathLike, StorageOptions

_READABLE = "Parquet, CSV, TSV, JSON Lines or Arrow"
_NO_ROWS = re.compile(r".*\.(crc|md|ya?ml|png|jpe?g|svg|pdf|wav|mp[34])")  # Not worth a look.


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
    source: PathLike,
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
    """Open files or a Delta table for splitting. Only their footers or first lines are read.

    What the options leave open about CSV is taken from its first lines, with a `SplitWarning` if
    it is not the default.

    Parameters
    ----------
    source : str or path
        A file, folder or glob, local or at an fsspec URL.
    format : {"parquet", "csv", "tsv", "jsonl", "arrow", "delta"}, optional
        What the files are, where their extension does not say.
    storage_options : dict, optional
        Passed to the filesystem.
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
        The version of a Delta table; by default the latest.

    Returns
    -------
    Dataset
    """
    if format not in (None, "delta", *FORMATS):
        raise SplitError(f"format must be one of {listed([*FORMATS, 'delta'])}, not {format!r}.")
    if no_quotes and quotes:
        raise SplitError(
            "no_quotes (--no-quotes) and quotes (--quotes) contradict each other. Leave one out."
        )
    separator = "\t" if sep in ("tab", r"\t") else sep or None
    quoting = "none" if no_quotes else quotes
    options = CsvOptions(separator, encoding, skip_rows, no_header, quoting, infer_types)
    location = FsPath.of(source, storage_options)
    if format == "delta" or is_delta_table(location):
        return Dataset(DeltaSource(location, version, time_format))
    if version is not None:
        raise SplitError(f"{location} is not a Delta table, so it has no version {version}.")
    files, others, companions = list_source(location, format)
    refuse_table_files(location, files)
    if not files:
        raise SplitError(f"{location} holds no {_READABLE} files.")
    try:
        opened = file_source(location, files, format, time_format, options)
    except SplitError:
        for file in sorted(files, key=lambda file: file.size)[:20]:
            refuse_unreadable(file)
        raise
    _refuse_skipped_rows(opened, [*others, *companions])
    if skipped := [file.location.name for file in others]:
        warn(f"Skipped {listed(skipped, 5)} in {location}: not {_READABLE} by their names.")
    return Dataset(opened)


def _refuse_skipped_rows(source: FileSource, skipped: list[DataFile]) -> None:
    """Refuse a file that its name would leave out, but that holds rows of the same table."""
    for file in skipped:
        if _NO_ROWS.fullmatch(file.location.name.lower()) or not file.size:
            continue
        try:
            is_same_table = source.is_same_table(file)
        except SplitError:  # It is of another format.
            continue
        if is_same_table:
            raise SplitError(
                f"{file.location} has the format and the columns of {source.files[0].location}, "
                "but its path marks it as no data. To read it, name it like that file, with no _ "
                "or . in front of it or its folders. To leave it out, move it away."
            )


def file_source(
    location: FsPath,
    files: list[DataFile],
    format: str | None,
    time_format: str | None,
    options: CsvOptions,
) -> FileSource:
    """Open files of one format, which their names or first bytes tell unless it is given."""
    examples = {FORMATS[format] if format else format_of(file): file for file in files}
    if len(examples) > 1:
        found = " and ".join(f"{kind} ({file.location.name})" for kind, file in examples.items())
        extension = next(iter(examples.values())).location.name.rpartition(".")[2]
        raise SplitError(
            f"{location} holds both {found}. Choose with a glob, such as "
            f"'{location}/**/*.{extension}'."
        )
    common = location, files, format, time_format
    if "Parquet" in examples:
        return ParquetSource(*common)
    if "Arrow" in examples:
        return ArrowSource(*common)
    refuse_unreadable(files[0])  # Almost any bytes would pass for a column of text.
    if "CSV" in examples:
        return CsvSource(*common, options)
    return JsonLinesSource(*common, options.encoding)


def as_source(data: Any, attached: Attached | None = None, rule: Rule | None = None) -> Source:
    """Return a dataset or a Dask frame in the form that the engine scans, to apply any `rule`."""
    return _as_planned(data, rule) if isinstance(data, Dataset) else FrameSource(data, attached)


def as_frame(data: Any, rule: Rule | None = None) -> Any:
    """Return a dataset as a Dask frame to which `rule` applies, and anything else as it is."""
    return lazy_frame(_as_planned(data, rule), rule) if isinstance(data, Dataset) else data


def _as_planned(data: Dataset, rule: Rule | None) -> FileSource:
    positions = rule.locator(PositionLocator) if rule else None
    return data._source.in_partitions(len(positions.lengths)) if positions else data._source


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
    data._source.settle_columns()
    return list(dict.fromkeys(map(data._source.resolve, names)))
