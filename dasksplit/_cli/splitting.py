"""The `split` command."""

from __future__ import annotations

from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.keys import KEY_OPTIONS, group_key, label
from dasksplit._cli.methods import PARAMETERS, flag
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
from dasksplit._cli.renaming import on_option, renamed_columns


@click.command()
@click.argument("src")
@click.argument("out")
@planning_options
@click.option("--plan", "plan_path", metavar="FILE", help="Apply a saved plan instead.")
@on_option
@click.option(
    "--unseen",
    type=click.Choice(["error", "drop"]),
    default="error",
    help="What happens to keys that a saved plan lacks. Default: error.",
)
@click.option(
    "--conflicts",
    type=click.Choice(["error", "drop"]),
    default="error",
    help="What happens to rows that link two folds of a saved plan. Default: error.",
)
@click.option("--column", default="fold", show_default=True, help="The name of the fold column.")
@click.option(
    "--format",
    type=click.Choice(["parquet", "jsonl"]),
    help="Write this format, and not that of SRC.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier output.")
@click.option("--append", is_flag=True, help="Add new rows to OUT, by the plan that it holds.")
@click.option(
    "--repeats",
    type=click.Choice(["error", "skip", "keep"]),
    default="error",
    help="With --append, what happens to rows that equal rows of OUT. Default: error.",
)
@click.option("--only", multiple=True, metavar="FOLD", help="Write just this fold; may repeat.")
@csv_options
@cluster_options
@common_options
def split(src: str, out: str, plan_path: str | None, **options: Any) -> None:
    """Split SRC, and write its folds to the folder OUT."""
    with session.plain_messages():
        if options["on"] and not plan_path:
            raise ds.SplitError(
                "--on renames the key of a saved plan. Add --plan, or name the key with --groups."
            )
        if options["repeats"] != "error" and not options["append"]:
            raise ds.SplitError("--repeats compares new rows with those of OUT. Add --append.")
        splitter = None if plan_path or options["append"] else chosen_splitter(options)
        data, storage = ds.open_dataset(src, **file_options(options)), storage_options(options)
        where = {name: options[name] for name in ("column", "overwrite", "append")}
        ds.check_destination(data, out, storage_options=storage, **where)
        saved = saved_plan(plan_path, options) if plan_path else None
        if options["append"] and not saved:
            saved = ds.load_plan(out, storage_options=storage)
            _require_same_method(saved, out, options, data.columns)
        with session.scheduler(options):
            (saved or make_plan(splitter, data, options)).write(
                data,
                out,
                unseen=options["unseen"],
                missing=options["missing"] if saved else None,
                conflicts=options["conflicts"],
                repeats=options["repeats"],
                format=options["format"],
                only=options["only"] or None,
                on=renamed_columns(options, data.columns),
                storage_options=storage,
                **where,
            )
        print_plan(ds.load_plan(out, storage_options=storage), options)


def _require_same_method(
    held: ds.Plan, out: str, options: dict[str, Any], columns: list[str]
) -> None:
    """Let an append repeat the options of the first write, but not contradict them."""
    described = held.to_dict()
    key, clashing = group_key(options, columns), []
    if (y := label(options, columns)) and _folded(y) != _folded(described["y"]):
        clashing.append(flag("y" if options["y"] else "multilabel"))
    names = list(key.columns) if options["linked"] else key
    if key and _folded(names) != _folded(described["groups"]):
        clashing += map(flag, filter(options.get, KEY_OPTIONS))
    given = [name for name in ("method", *PARAMETERS) if options[name] not in (None, False, ())]
    if given and repr(chosen_splitter(options)) != described["splitter"]:
        clashing += map(flag, given)
    if clashing:
        raise ds.SplitError(
            f"{out} was split by {described['splitter']}, and --append uses that plan: "
            f"leave out {', '.join(clashing)}."
        )


def _folded(names: Any) -> list[str]:
    return [
        str(name).strip().casefold() for name in (names if isinstance(names, list) else [names])
    ]
