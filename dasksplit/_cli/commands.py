"""The entry point of the command line, and its `plan`, `show` and `export` commands."""

from __future__ import annotations

from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.auditing import audit
from dasksplit._cli.dropping import drop_shared, drop_unseen
from dasksplit._cli.help import Commands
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
)
from dasksplit._cli.printing import print_plan
from dasksplit._cli.renaming import on_option, renamed_columns
from dasksplit._cli.splitting import split


@click.group(
    "dasksplit",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(ds.__version__, prog_name="dasksplit")
def main() -> None:
    """Split data larger than memory into folds for machine learning.

    SRC is a file, a folder or a quoted glob of Parquet, CSV, TSV, JSON Lines or Arrow, or a Delta
    or Iceberg table; local or at a URL such as s3://.
    """


@main.command()
@click.argument("src")
@click.argument("file")
@planning_options
@click.option("--overwrite", is_flag=True, help="Replace an earlier plan.")
@csv_options
@cluster_options
@common_options
def plan(src: str, file: str, **options: Any) -> None:
    """Plan the folds of SRC, and save the plan as FILE."""
    with session.plain_messages():
        splitter = chosen_splitter(options)
        data, storage = ds.open_dataset(src, **file_options(options)), storage_options(options)
        ds.check_destination(
            data, file, plan_file=True, overwrite=options["overwrite"], storage_options=storage
        )
        with session.scheduler(options):
            planned = make_plan(splitter, data, options)
        planned.save(file, storage_options=storage)
        print_plan(planned, options)


@main.command()
@click.argument("file_or_out")
@click.option("--plot", metavar="FILE", help="Also draw the splits, into a PNG, SVG or PDF.")
@common_options
def show(file_or_out: str, plot: str | None, **options: Any) -> None:
    """Show a saved plan, or check and show an output folder."""
    with session.plain_messages():
        saved = ds.load_plan(file_or_out, storage_options=storage_options(options))
        if plot is not None:
            if not plot.lower().endswith((".png", ".svg", ".pdf")):
                raise ds.SplitError(f"--plot {plot} must end in .png, .svg or .pdf.")
            saved.plot().savefig(plot, dpi=130)
        print_plan(saved, options)


@main.command()
@click.argument("plan_path", metavar="PLAN")
@click.argument("file")
@click.option("--column", default="fold", show_default=True, help="The name of the fold column.")
@on_option
@click.option("--overwrite", is_flag=True, help="Replace an earlier file.")
@common_options
def export(plan_path: str, file: str, **options: Any) -> None:
    """Write the fold of each group to FILE, for joins.

    PLAN is a saved plan or an output folder. FILE ends in .parquet or .csv.
    """
    with session.plain_messages():
        storage = storage_options(options)
        saved = ds.load_plan(plan_path, storage_options=storage)
        how = {name: options[name] for name in ("column", "overwrite")}
        saved.export(file, on=renamed_columns(options), storage_options=storage, **how)
        print_plan(saved, options)


main.add_command(split)
main.add_command(audit)
main.add_command(drop_shared)
main.add_command(drop_unseen)
