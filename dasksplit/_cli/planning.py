"""Build a splitter from the command's options, and make or load a plan."""

from __future__ import annotations

from typing import Any

import click

import dasksplit as ds
from dasksplit._cli.keys import (
    KEY_OPTIONS,
    group_key,
    groups_option,
    key_options,
    label,
    multilabel_option,
)
from dasksplit._cli.methods import (
    DEFAULT_METHOD,
    METHODS,
    PARAMETERS,
    build_splitter,
    flag,
    method_options,
)
from dasksplit._cli.options import storage_options, together

_DECIDED_BY_PLAN = ("method", *KEY_OPTIONS, "y", "multilabel")

planning_options = together(
    click.option(
        "--method",
        type=click.Choice(sorted(METHODS)),
        metavar="NAME",
        help=f"One of {', '.join(sorted(METHODS))}. Default: {DEFAULT_METHOD}.",
    ),
    groups_option,
    click.option("--y", multiple=True, metavar="COLUMN", help="The label; may repeat."),
    multilabel_option,
    key_options,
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
    if group_key(options, []) and not splitter.takes_groups:
        more = "add --new-groups, " * hasattr(splitter, "gap") * hasattr(splitter, "time")
        raise ds.SplitError(
            f"--method {method} does not keep groups together. Leave out "
            f"{flag(next(filter(options.get, KEY_OPTIONS)))}, {more}or choose a method that "
            "does, such as group-kfold, stratified-group-kfold or holdout."
        )
    if label(options, []) and not splitter.takes_y:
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


def make_plan(splitter: Any, data: ds.Dataset, options: dict[str, Any]) -> ds.Plan:
    """Plan a dataset."""
    y, groups = label(options, data.columns), group_key(options, data.columns)
    return splitter.plan(data, y, groups, missing=options["missing"] or "error")
