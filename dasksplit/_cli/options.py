"""Options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import click

from dasksplit._cli.methods import DEFAULT_METHOD, METHODS, method_options
from dasksplit._core.errors import SplitError
from dasksplit._engine.source import Source
from dasksplit._io.datasets import ReadOptions
from dasksplit._io.file_source import TimeFormat
from dasksplit._io.storage import Place

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


key_options = _together(
    click.option("--groups", multiple=True, metavar="COLUMN", help="The group key; may repeat."),
    click.option("--y", multiple=True, metavar="COLUMN", help="The label; may repeat."),
)
planning_options = _together(
    click.option(
        "--method",
        type=click.Choice(sorted(METHODS)),
        metavar="NAME",
        help=f"One of {', '.join(sorted(METHODS))}. Default: {DEFAULT_METHOD}.",
    ),
    key_options,
    click.option(
        "--missing",
        type=click.Choice(["error", "drop", "group"]),
        help="What happens to rows with a null key or label. Default: error.",
    ),
    method_options,
)
reading_options = _together(
    click.option("--sep", help="The separator of CSV, or 'tab'. Default: by the extension."),
    click.option("--encoding", default="utf-8", show_default=True, help="The encoding of CSV."),
    click.option("--skip-rows", type=click.IntRange(0), default=0, help="Lines above the header."),
    click.option("--no-quotes", is_flag=True, help="Quotes in CSV are ordinary characters."),
    click.option("--time-format", help="How text times are written, such as %d/%m/%Y."),
)
cluster_options = _together(
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--workers", type=click.IntRange(1), help="Run on this many local processes."),
    click.option("--memory-limit", metavar="SIZE", help="The memory of each, such as 4GB."),
)
common_options = _together(
    click.option(
        "--storage-option",
        multiple=True,
        metavar="KEY=VALUE",
        help="An fsspec option for URLs, such as endpoint_url=...; may repeat.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)


def place(path: str, options: dict[str, Any]) -> Place:
    """Resolve a path with the storage options."""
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
    return Place.of(path, storage)


def read_options(options: dict[str, Any], time_columns: Sequence[Hashable]) -> ReadOptions:
    """Gather the options for reading a dataset."""
    return ReadOptions(
        separator="\t" if options["sep"] in ("tab", r"\t") else options["sep"],
        encoding=options["encoding"],
        skip_rows=options["skip_rows"],
        quotes=not options["no_quotes"],
        times=TimeFormat(tuple(time_columns), options["time_format"]),
        to_parquet=options.get("file_format") == "parquet",
    )


def column_names(given: Sequence[str], source: Source) -> list[Hashable]:
    """Resolve a repeated option, in which a comma parts names unless a column has it."""
    whole = source.target.columns
    return list(
        dict.fromkeys(n for text in given for n in ([text] if text in whole else text.split(",")))
    )
