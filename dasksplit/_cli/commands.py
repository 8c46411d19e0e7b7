"""The commands."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from typing import Any

import click

from dasksplit._cli import session
from dasksplit._cli.auditing import audit_output, audit_paths
from dasksplit._cli.methods import DEFAULT_METHOD, PARAMETERS, build_splitter, flag
from dasksplit._cli.options import (
    cluster_options,
    column_names,
    common_options,
    key_options,
    place,
    planning_options,
    read_options,
    reading_options,
)
from dasksplit._cli.results import print_result
from dasksplit._core.errors import SplitError, warn
from dasksplit._core.locators import TimeLocator
from dasksplit._core.record import Record
from dasksplit._engine.running import Parcel
from dasksplit._io import plan_file
from dasksplit._io.datasets import open_dataset
from dasksplit._io.file_source import FileSource
from dasksplit._io.files import overlaps
from dasksplit._io.layout import read_mark
from dasksplit._io.writer import check_destination, write_output
from dasksplit._splitters.base import Splitter
from dasksplit._version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="dasksplit")
def main() -> None:
    """Split data larger than memory into folds for machine learning.

    SRC is a Parquet, CSV or TSV file, a folder or a quoted glob, local or at a URL such as s3://.
    """


@main.command()
@click.argument("src")
@click.argument("out")
@planning_options
@click.option("--plan", "saved_plan", metavar="FILE", help="Apply a saved plan instead.")
@click.option(
    "--unseen",
    type=click.Choice(["error", "drop"]),
    default="error",
    help="What happens to keys that a saved plan lacks. Default: error.",
)
@click.option("--column", default="fold", show_default=True, help="The name of the fold column.")
@click.option("--format", "file_format", type=click.Choice(["parquet"]), help="Convert CSV.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier output.")
@reading_options
@cluster_options
@common_options
def split(src: str, out: str, saved_plan: str | None, **options: Any) -> None:
    """Split SRC, and write its folds to the folder OUT."""
    with session.plain_messages():
        recipe = _splitter(options) if saved_plan is None else _saved(saved_plan, options)
        source, destination = _open(src, recipe, options), place(out, options)
        check_destination(source, destination, options["column"], options["overwrite"])
        with _scheduler(options):
            record = recipe if isinstance(recipe, Record) else _plan(recipe, source, options)
            write_output(
                record,
                Parcel(record.solution.rule),
                source,
                destination,
                column=options["column"],
                overwrite=options["overwrite"],
                unseen=options["unseen"],
            )
        print_result(record, read_mark(destination), options["as_json"])


@main.command()
@click.argument("src")
@click.argument("file")
@planning_options
@click.option("--overwrite", is_flag=True, help="Replace an earlier plan.")
@reading_options
@cluster_options
@common_options
def plan(src: str, file: str, **options: Any) -> None:
    """Plan the folds of SRC, and save the plan as FILE."""
    with session.plain_messages():
        splitter = _splitter(options)
        source, destination = _open(src, splitter, options), place(file, options)
        if overlaps(source.place, destination):
            raise SplitError(
                f"{destination} is or lies inside the source. Save the plan elsewhere."
            )
        if destination.exists():
            if not options["overwrite"]:
                raise SplitError(f"{destination} already exists. Pass --overwrite to replace it.")
            plan_file.refuse_other_file(destination)
        with _scheduler(options):
            record = _plan(splitter, source, options)
        source.check_unchanged()
        plan_file.save(record, destination)
        print_result(record, None, options["as_json"])


@main.command()
@click.argument("file_or_out")
@click.option("--plot", metavar="FILE", help="Also draw the splits, into a PNG, SVG or PDF.")
@common_options
def show(file_or_out: str, plot: str | None, **options: Any) -> None:
    """Show a saved plan, or check and show an output folder."""
    with session.plain_messages():
        record, mark = plan_file.load_with_mark(place(file_or_out, options))
        if plot is not None:
            if not plot.lower().endswith((".png", ".svg", ".pdf")):
                raise SplitError(f"--plot {plot} must end in .png, .svg or .pdf.")
            from dasksplit._plot import draw

            draw(record).savefig(plot, dpi=130)
        print_result(record, mark, options["as_json"])


@main.command()
@click.argument("paths", nargs=-1, required=True)
@key_options
@click.option("--time", metavar="COLUMN", help="The time column, whose periods may not overlap.")
@reading_options
@cluster_options
@common_options
def audit(paths: tuple[str, ...], **options: Any) -> None:
    """Check an output folder, or two or more datasets, for leaks. Exits with 1 on a leak."""
    with session.plain_messages(), _scheduler(options):
        reports = (
            {"": audit_paths(paths, options)} if paths[1:] else audit_output(paths[0], options)
        )
    ok = all(report.ok for report in reports.values())
    if not options["as_json"]:
        click.echo("\n\n".join(f"{name}\n{report}".lstrip() for name, report in reports.items()))
    elif "" in reports:
        click.echo(reports[""].to_json())
    else:
        each = [report.to_dict() for report in reports.values()]
        click.echo(json.dumps({"ok": ok, "splits": each}, indent=2))
    raise click.exceptions.Exit(0 if ok else 1)


def _scheduler(options: dict[str, Any]) -> AbstractContextManager[None]:
    return session.scheduler(options["scheduler"], options["workers"], options["memory_limit"])


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in PARAMETERS if options[name] not in (None, False)}


def _splitter(options: dict[str, Any]) -> Splitter:
    method = options["method"] or DEFAULT_METHOD
    splitter = build_splitter(method, _given(options))
    if options["groups"] and splitter._groups == "ignored":
        raise SplitError(
            f"--method {method} does not keep groups together. Leave out --groups, or choose a "
            "method that does, such as group-kfold, stratified-group-kfold or holdout."
        )
    if options["y"] and splitter._labels == "ignored":
        warn(f"--method {method} does not stratify, so --y has no effect.")
    return splitter


def _saved(path: str, options: dict[str, Any]) -> Record:
    decided = [name for name in ("method", "groups", "y", "missing") if options[name]]
    if clashing := [flag(name) for name in (*decided, *_given(options))]:
        raise SplitError(f"--plan has decided the folds already: leave out {', '.join(clashing)}.")
    return plan_file.load_with_mark(place(path, options))[0]


def _open(src: str, recipe: Splitter | Record, options: dict[str, Any]) -> FileSource:
    time_columns = [options["time"], options["label_end"]]
    if isinstance(recipe, Record) and isinstance(recipe.solution.rule.locator, TimeLocator):
        time_columns = recipe.solution.rule.locator.columns
    return open_dataset(place(src, options), read_options(options, time_columns))


def _plan(splitter: Splitter, source: FileSource, options: dict[str, Any]) -> Record:
    y, groups = (column_names(options[role], source) for role in ("y", "groups"))
    return splitter._record(source, y, groups, options["missing"] or "error")
