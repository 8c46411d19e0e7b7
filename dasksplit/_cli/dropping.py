"""The `drop-shared` and `drop-unseen` commands."""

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
from dasksplit._dropping.api import write_kept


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
    _write_kept(train, test, out, options, exact_keys=options["exact_keys"])


@click.command("drop-unseen")
@click.argument("test")
@click.argument("train")
@click.argument("out")
@groups_option
@key_options
@click.option(
    "--on",
    multiple=True,
    metavar="COLUMN",
    help="What TRAIN calls the key, or TEST_NAME=TRAIN_NAME for any column; may repeat.",
)
@csv_options
@cluster_options
@common_options
def drop_unseen(test: str, train: str, out: str, **options: Any) -> None:
    """Write TEST without the rows whose key is not in TRAIN to the new folder OUT.

    The files keep the format of TEST. The options for reading files apply to both tables.
    """
    _write_kept(test, train, out, options, keeps_shared=True)


def _write_kept(path: str, other_path: str, out: str, options: dict[str, Any], **how: bool) -> None:
    with session.plain_messages():
        data, other = (
            ds.open_dataset(each, **file_options(options)) for each in (path, other_path)
        )
        arguments = {
            "groups": group_key(options, data.columns),
            "on": renamed_columns(options, other.columns),
            "ignore": column_names(options.get("ignore", ()), data.columns),
        }
        with session.scheduler(options):
            counts = write_kept(data, other, out, storage_options(options), **arguments, **how)
    rows, kept, dropped = counts.values()
    said = f"Dropped {dropped:,} of {rows:,} rows ({dropped / rows:.2%}), and wrote {kept:,}."
    click.echo(json.dumps(counts, indent=2) if options["as_json"] else said)
