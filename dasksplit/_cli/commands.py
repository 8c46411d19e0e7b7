"""The commands."""

from __future__ import annotations

import json
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.auditing import audit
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


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ds.__version__, prog_name="dasksplit")
def main() -> None:
    """Split data larger than memory into folds for machine learning.

    SRC is a Parquet, CSV or TSV file, a folder or a quoted glob, local or at a URL such as s3://.
    """


@main.command()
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
        _print(ds.load_plan(out, storage_options=storage), options)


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
        _print(planned, options)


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
        _print(saved, options)


main.add_command(audit)


def _print(plan: ds.Plan, options: dict[str, Any]) -> None:
    click.echo(json.dumps(plan.to_dict(), indent=2) if options["as_json"] else plan.to_text())
