"""The `--on` option, which applies a saved plan to columns with different names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from dasksplit import SplitError
from dasksplit._cli.options import column_names

on_option = click.option(
    "--on",
    multiple=True,
    metavar="COLUMN",
    help="What the data calls a saved plan's key, or PLANNED=ACTUAL for any column; may repeat.",
)


def renamed_columns(
    options: dict[str, Any], columns: Sequence[str] = ()
) -> list[str] | dict[str, str] | None:
    """Convert `--on` to the `on` argument of a plan's methods.

    A value with an equals sign is read as PLANNED=ACTUAL, unless it is the name of a column.
    """
    names = column_names(options["on"], columns)
    pairs = [name.split("=", 1) for name in names or () if "=" in name and name not in columns]
    if not pairs:
        return names
    if len(mapping := dict(pairs)) < len(names or ()):
        raise SplitError("Give every --on as COLUMN, or every one as PLANNED=ACTUAL, each once.")
    return mapping
