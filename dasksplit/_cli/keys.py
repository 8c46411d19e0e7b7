"""The options that name a group key, and the `groups` argument that they make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli.options import column_names, together

KEY_OPTIONS = ("groups", "linked", "linked_ignore", "text", "similarity")

groups_option = click.option(
    "--groups", multiple=True, metavar="COLUMN", help="The group key; may repeat."
)
key_options = together(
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
        "--text",
        metavar="COLUMN",
        help="In place of --groups, or beside --linked: copies of a text are one group.",
    ),
    click.option(
        "--similarity", type=float, help="With --text, so are near copies. A usual value is 0.8."
    ),
)
overlap_option = click.option(
    "--overlap", type=int, metavar="WORDS", help="With --text, match runs of this many words."
)


def group_key(options: dict[str, Any], columns: Sequence[str]) -> Any:
    """Return the `groups` that the options describe, given the data's columns, or None."""
    for other in ("linked", "text"):
        if options["groups"] and options[other]:
            raise ds.SplitError(f"Pass --groups or --{other}, not both.")
    for name, needed in (("linked_ignore", "linked"), ("similarity", "text"), ("overlap", "text")):
        if options.get(name) not in (None, ()) and not options[needed]:
            raise ds.SplitError(f"--{name.replace('_', '-')} needs --{needed}.")
    texts = []
    if options["text"]:
        how = {name: options.get(name) for name in ("similarity", "overlap")}
        texts.append(ds.text(options["text"], **how))
    if links := column_names(options["linked"], columns):
        return ds.linked(*texts, *links, ignore=options["linked_ignore"])
    return texts[0] if texts else column_names(options["groups"], columns)
