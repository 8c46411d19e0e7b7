"""Options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import click

from dasksplit import SplitError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_KEYWORDS = (
    *("sep", "encoding", "skip_rows", "no_header", "no_quotes", "quotes", "infer_types"),
    *("time_format", "version"),
)


def together(*decorators: Decorator) -> Decorator:
    """Bundle options."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


csv_options = together(
    click.option(
        "--source-format",
        metavar="NAME",
        help="parquet, csv, tsv, jsonl, arrow, delta or iceberg, where SRC does not say.",
    ),
    click.option("--sep", help="The separator of CSV, or 'tab'. Default: as the file shows."),
    click.option("--encoding", help="The encoding of text. Default: UTF-8, or by its mark."),
    click.option("--skip-rows", type=click.IntRange(0), help="The lines above the header."),
    click.option("--no-header", is_flag=True, help="CSV starts with data: column_1, column_2..."),
    click.option("--no-quotes", is_flag=True, help="Quotes in CSV are ordinary characters."),
    click.option(
        "--quotes",
        type=click.Choice(["double", "backslash"]),
        help="How CSV writes a quote inside a quoted cell.",
    ),
    click.option("--infer-types", is_flag=True, help="With --format parquet, type CSV's columns."),
    click.option("--time-format", help="How times are written, such as %d/%m/%Y or epoch-ms."),
    click.option(
        "--table-version",
        "version",
        type=click.IntRange(0),
        help="The version of a Delta table, or the id of an Iceberg snapshot.",
    ),
)
cluster_options = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--workers", type=click.IntRange(1), help="Run on this many local processes."),
    click.option("--memory-limit", metavar="SIZE", help="The memory of each, such as 4GB."),
)
common_options = together(
    click.option(
        "--storage-option",
        multiple=True,
        metavar="KEY=VALUE",
        help="An fsspec option for URLs, such as endpoint_url=...; may repeat.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)


def storage_options(options: dict[str, Any]) -> dict[str, Any]:
    """Read the options for filesystems."""
    storage = {}
    for option in options["storage_option"]:
        key, equals, value = option.partition("=")
        if not equals:
            raise SplitError("Each --storage-option must be KEY=VALUE, such as anon=true.")
        # Secrets may look like numbers, so only these forms are taken for JSON.
        is_json = value.lower() in ("true", "false") or value.startswith("{")
        try:
            storage[key] = (
                json.loads(value if value[:1] == "{" else value.lower()) if is_json else value
            )
        except ValueError:
            raise SplitError(
                f"--storage-option {key} starts with a brace, but is not JSON."
            ) from None
    return storage


def file_options(options: dict[str, Any]) -> dict[str, Any]:
    """Gather the keywords of `open_dataset`."""
    named = {name: options[name] for name in _KEYWORDS}
    return {
        "format": options["source_format"],
        "storage_options": storage_options(options),
        **named,
    }


def column_names(given: Sequence[str], columns: Sequence[str]) -> list[str] | None:
    """Return the column names in a repeated option, or None if there are none.

    A value is split at its commas, unless the whole value is the name of a column.
    """
    return [n for text in given for n in ([text] if text in columns else text.split(","))] or None
