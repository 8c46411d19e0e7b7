"""Build a splitter from the command's options, and make or load a plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli.methods import (
    DEFAULT_METHOD,
    METHODS,
    PARAMETERS,
    build_splitter,
    flag,
    method_options,
)
from dasksplit._cli.options import storage_options, together

_DECIDED_BY_PLAN = ("method", "groups", "linked", "linked_ignore", "y")

key_options = together(
    click.option("--groups", multiple=True, metavar="COLUMN", help="The group key; may repeat."),
    click.option("--y", multiple=True, metavar="COLUMN", help="The label; may repeat."),
)
planning_options = together(
    click.option(
        "--method",
        type=click.Choice(sorted(METHODS)),
        metavar="NAME",
        help=f"One of {', '.join(sorted(METHODS))}. Default: {DEFAULT_METHOD}.",
    ),
    key_options,
    click.option(
        "--linked",
        multiple=True,
        metavar="COLUMN",
        help="In place of --groups: rows that share a value in any such column are one group.",
    ),
    click.option(
        "--linked-ignore",
        multiple=True,
        metavar="VALUE",
        help="A value treated as null, so it never links rows; may repeat.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["error", "drop", "group"]),
        help="What happens to rows with a null key or label. Default: error.",
    ),
    method_options,
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the splitter parameters that were set on the command line."""
    return {name: options[name] for name in PARAMETERS if options[name] not in (None, False, ())}


def chosen_splitter(options: dict[str, Any]) -> Any:
    """Make the splitter that the options describe."""
    method = options["method"] or DEFAULT_METHOD
    splitter = build_splitter(method, _given(options))
    if options["groups"] and options["linked"]:
        raise ds.SplitError("Pass --groups or --linked, not both.")
    if options["linked_ignore"] and not options["linked"]:
        raise ds.SplitError("--linked-ignore needs --linked.")
    if (options["groups"] or options["linked"]) and not splitter.takes_groups:
        more = "add --new-groups, " * hasattr(splitter, "gap") * hasattr(splitter, "time")
        raise ds.SplitError(
            f"--method {method} does not keep groups together. Leave out "
            f"--{'groups' if options['groups'] else 'linked'}, {more}or choose a method that "
            "does, such as group-kfold, stratified-group-kfold or holdout."
        )
    if options["y"] and not splitter.takes_y:
        click.echo(f"Warning: --method {method} does not stratify, so --y has no effect.", err=True)
    return splitter


def saved_plan(path: str, options: dict[str, Any]) -> ds.Plan:
    """Load the plan that `--plan` names, and refuse options that would choose other folds."""
    decided = [name for name in _DECIDED_BY_PLAN if options[name]]
    if clashing := [flag(name) for name in (*decided, *_given(options))]:
        raise ds.SplitError(
            f"--plan has decided the folds already: leave out {', '.join(clashing)}."
        )
    return ds.load_plan(path, storage_options=storage_options(options))


def key_columns(options: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Return `y` and `groups`, given the data's columns."""
    return {role: column_names(options[role], columns) for role in ("y", "groups")}


def make_plan(splitter: Any, data: ds.Dataset, options: dict[str, Any]) -> ds.Plan:
    """Plan a dataset."""
    keys = key_columns(options, data.columns)
    if links := column_names(options["linked"], data.columns):
        keys["groups"] = ds.linked(*links, ignore=options["linked_ignore"])
    return splitter.plan(data, **keys, missing=options["missing"] or "error")


def column_names(given: Sequence[str], columns: Sequence[str]) -> list[str] | None:
    """Return the column names in a repeated option, or None if there are none.

    A value is split at its commas, unless the whole value is the name of a column.
    """
    return [n for text in given for n in ([text] if text in columns else text.split(","))] or None
