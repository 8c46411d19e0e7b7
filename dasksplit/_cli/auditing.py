"""The `audit` command."""

from __future__ import annotations

import json
from typing import Any

import click

import dasksplit as ds
from dasksplit._cli import session
from dasksplit._cli.options import cluster_options, common_options, csv_options, file_options
from dasksplit._cli.planning import key_columns, key_options


@click.command()
@click.argument("paths", nargs=-1, required=True)
@key_options
@click.option("--time", metavar="COLUMN", help="The time column, whose periods may not overlap.")
@csv_options
@cluster_options
@common_options
def audit(paths: tuple[str, ...], **options: Any) -> None:
    """Check an output folder, or two or more datasets, for leaks. Exits with 1 on a leak."""
    with session.plain_messages(), session.scheduler(options):
        reports = _audit(paths, options)
    ok = all(report.ok for report in reports.values())
    if not options["as_json"]:
        click.echo("\n\n".join(f"{name}\n{report}".lstrip() for name, report in reports.items()))
    elif "" in reports:
        click.echo(reports[""].to_json())
    else:
        each = [report.to_dict() for report in reports.values()]
        click.echo(json.dumps({"ok": ok, "splits": each}, indent=2))
    raise click.exceptions.Exit(0 if ok else 1)


def _audit(paths: tuple[str, ...], options: dict[str, Any]) -> dict[str, ds.AuditReport]:
    if len(set(paths)) < len(paths):
        raise ds.SplitError("A path is given twice. Name each side once.")
    if len(paths) == 1:
        return ds.audit_output(
            paths[0], **key_columns(options, []), time=options["time"], **file_options(options)
        )
    sides = {path: ds.open_dataset(path, **file_options(options)) for path in paths}
    return {
        "": ds.audit(sides, **key_columns(options, sides[paths[0]].columns), time=options["time"])
    }
