"""The `drop-shared` command."""

from __future__ import annotations

import json
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.keys import group_key, groups_option, key_options, overlap_option
from dasksplit._cli.options import (
    cluster_options,
    column_names,
    common_options,
    csv_options,
    file_options,
    storage_options,
)
from dasksplit._cli.renaming import renamed_columns
from dasksplit._dropping.api import write_without_shared


@click.command("drop-shared")
@click.argument("train")
@click.argument("test")
@click.argument("out")
@groups_option
@key_options
@overlap_option
@click.option(
    "--on",
    multiple=True,
    metavar="COLUMN",
    help="What TEST calls the key, or TRAIN_NAME=TEST_NAME for any column; may repeat.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="COLUMN",
    help="Without a key, compare whole rows apart from this column; may repeat.",
)
@click.option("--exact-keys", is_flag=True, help="Keys such as u1 and U1 are different.")
@csv_options
@cluster_options
@common_options
def drop_shared(train: str, test: str, out: str, **options: Any) -> None:
    """Write TRAIN without the rows that TEST shares to the new folder OUT.

    The files keep the format of TRAIN. The options for reading files apply to both tables.
    """
    with session.plain_messages():
        data, held_out = (ds.open_dataset(path, **file_options(options)) for path in (train, test))
        arguments = {
            "groups": group_key(options, data.columns),
            "on": renamed_columns(options, held_out.columns),
            "ignore": column_names(options["ignore"], data.columns),
            "exact_keys": options["exact_keys"],
        }
        with session.scheduler(options):
            counts = write_without_shared(
                data, held_out, out, storage_options(options), **arguments
            )
    rows, kept, dropped = counts.values()
    said = f"Dropped {dropped:,} of {rows:,} rows ({dropped / rows:.2%}), and wrote {kept:,}."
    click.echo(json.dumps(counts, indent=2) if options["as_json"] else said)
