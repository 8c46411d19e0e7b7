"""Open a file, folder or glob as a source."""

from __future__ import annotations

from dataclasses import dataclass, field

from dasksplit._core.errors import SplitError, listed, warn
from dasksplit._io.delimited import DelimitedSource
from dasksplit._io.file_source import FileSource, TimeFormat
from dasksplit._io.formats import OTHER_FORMATS, data_files, format_suffix, is_parquet
from dasksplit._io.parquet import ParquetSource
from dasksplit._io.records import Dialect
from dasksplit._io.storage import Place


@dataclass(frozen=True)
class ReadOptions:
    """How to read text, and whether to turn it into Parquet."""

    separator: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    quotes: bool = True
    times: TimeFormat = field(default_factory=TimeFormat)
    to_parquet: bool = False


def open_dataset(place: Place, options: ReadOptions) -> FileSource:
    """Read the footers or headers of a dataset."""
    files, skipped = data_files(place)
    if skipped:
        warn(f"Skipped {listed(skipped, 5)} in {place}: not Parquet, CSV or TSV by their names.")
    if not files:
        raise SplitError(f"{place} holds no Parquet, CSV or TSV files.")
    by_format = {is_parquet(file): file for file in files}
    if len(by_format) > 1:
        raise SplitError(
            f"{place} holds both Parquet ({by_format[True].place.name}) and text "
            f"({by_format[False].place.name}). Choose with a glob, such as '{place}/**/*.parquet'."
        )
    if True in by_format:
        return ParquetSource(place, files, options.times)
    if format_suffix(files[0].place) in OTHER_FORMATS:
        raise SplitError(f"{place} is not Parquet, CSV or TSV. Save it in one of those formats.")
    by_extension = "\t" if format_suffix(files[0].place) in (".tsv", ".tab") else ","
    dialect = Dialect(
        options.separator or by_extension, options.encoding, options.skip_rows, options.quotes
    )
    return DelimitedSource(place, files, options.times, dialect, options.to_parquet)
