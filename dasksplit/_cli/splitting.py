"""The `split` command."""

from __future__ import annotations

from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.options import (
    cluster_options,
    common_options,
    csv_options,
    file_options,
    storage_options,
)
from dasksplit._cli.planning import (
    chosen_splitter,
    make_plan,
    planning_options,
    saved_plan,
)
from dasksplit._cli.printing import print_plan


@click.command()
@click.argument("src")
@click.argument("out")
@planning_options
@click.option("--plan", "plan_path", metavar="FILE", help="Apply a saved plan instead.")
@click.option(
    "--unseen",
    type=click.Choice(["error", "drop"]),
    default="error",
    help="What happens to keys that a saved plan lacks. Default: error.",
)
@click.option("--column", default="fold", show_default=True, help="The name of the fold column.")
@click.option("--format", type=click.Choice(["parquet"]), help="Convert CSV.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier output.")
@csv_options
@cluster_options
@common_options
def split(src: str, out: str, plan_path: str | None, **options: Any) -> None:
    """Split SRC, and write its folds to the folder OUT."""
    with session.plain_messages():
        splitter = None if plan_path else chosen_splitter(options)
        saved = saved_plan(plan_path, options) if plan_path else None
        data, storage = ds.open_dataset(src, **file_options(options)), storage_options(options)
        where = {name: options[name] for name in ("column", "overwrite")}
        ds.check_destination(data, out, storage_options=storage, **where)
        with session.scheduler(options):
            how = {name: options[name] for name in ("unseen", "format")}
            (saved or make_plan(splitter, data, options)).write(
                data, out, storage_options=storage, **where, **how
            )
        print_plan(ds.load_plan(out, storage_options=storage), options)
