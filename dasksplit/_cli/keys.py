"""The options that name a key or a label, and the `groups` and `y` arguments that they make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli.options import column_names, together

_KINDS = ("groups", "linked", "text", "cells", "crossed")
# Each option that adjusts a key, and the option that names that key.
_NEEDS = {
    "linked_ignore": "linked",
    "same_ids": "linked",
    "similarity": "text",
    "km": "cells",
    "buffer_km": "cells",
}
KEY_OPTIONS = (*_KINDS, *_NEEDS)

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
    click.option("--same-ids", is_flag=True, help="The --linked columns hold one set of ids."),
    click.option(
        "--text",
        metavar="COLUMN",
        help="In place of --groups, or beside --linked: copies of a text are one group.",
    ),
    click.option(
        "--similarity", type=float, help="With --text, so are near copies. A usual value is 0.8."
    ),
    click.option(
        "--cells",
        multiple=True,
        metavar="LAT,LON",
        help="In place of --groups: rows in one cell of the globe are one group.",
    ),
    click.option("--km", type=float, help="With --cells, the side of a cell. Default: 50."),
    click.option(
        "--buffer-km", type=float, help="With --cells, keep train rows this far from test rows."
    ),
    click.option(
        "--crossed",
        multiple=True,
        metavar="COLUMN,COLUMN",
        help="In place of --groups: neither id of a test row is in train.",
    ),
)
multilabel_option = click.option(
    "--multilabel",
    multiple=True,
    metavar="COLUMN",
    help="In place of --y: columns of 0 and 1, or one column of lists of tags; may repeat.",
)
overlap_option = click.option(
    "--overlap", type=int, metavar="WORDS", help="With --text, match runs of this many words."
)


def group_key(options: dict[str, Any], columns: Sequence[str]) -> Any:
    """Return the `groups` that the options describe, given the data's columns, or None."""
    kinds = [name for name in _KINDS if options[name]]
    if len(kinds) > 1 and kinds != ["linked", "text"]:
        raise ds.SplitError(f"Pass --{kinds[0]} or --{kinds[-1]}, not both.")
    for name, needed in (_NEEDS | {"overlap": "text"}).items():
        if options.get(name) and not options[needed]:
            raise ds.SplitError(f"--{name.replace('_', '-')} needs --{needed}.")
    for kind in {"cells", "crossed"} & set(kinds):
        if len(pair := column_names(options[kind], columns) or []) != 2:
            raise ds.SplitError(f"--{kind} takes two columns, with a comma between them.")
        sizes = {name: options[name] for name in ("km", "buffer_km") if options[name] is not None}
        return ds.cells(*pair, **sizes) if kind == "cells" else ds.crossed(*pair)
    texts = []
    if options["text"]:
        how = {name: options.get(name) for name in ("similarity", "overlap")}
        texts.append(ds.text(options["text"], **how))
    if links := column_names(options["linked"], columns):
        return ds.linked(
            *texts, *links, ignore=options["linked_ignore"], same_ids=options["same_ids"]
        )
    return texts[0] if texts else column_names(options["groups"], columns)


def label(options: dict[str, Any], columns: Sequence[str]) -> Any:
    """Return the `y` that the options describe, given the data's columns, or None."""
    if options["y"] and options["multilabel"]:
        raise ds.SplitError("Pass --y or --multilabel, not both.")
    several = column_names(options["multilabel"], columns)
    return ds.multilabel(*several) if several else column_names(options["y"], columns)
