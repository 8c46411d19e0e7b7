"""The `audit` command."""

from __future__ import annotations

import json
from typing import Any

import click

import dasksplit as ds
from dasksplit._audit.checks.registry import column_options
from dasksplit._cli import session
from dasksplit._cli.keys import group_key, key_options, label, multilabel_option, overlap_option
from dasksplit._cli.methods import flag
from dasksplit._cli.options import (
    cluster_options,
    column_names,
    common_options,
    csv_options,
    file_options,
)
from dasksplit._cli.printing import print_reports


def _check_options(command: Any) -> Any:
    """Add an option for each column argument of the registered checks."""
    for name, text in reversed(column_options().items()):
        command = click.option(flag(name), multiple=True, metavar="COLUMN", help=text)(command)
    return command


@click.command()
@click.argument("paths", nargs=-1, required=True)
@_check_options
@multilabel_option
@key_options
@overlap_option
@click.option(
    "--missing",
    type=click.Choice(["error", "drop", "group"]),
    help="What happens to rows with a null key, time or label end. Default: error.",
)
@click.option("--exact-keys", is_flag=True, help="Keys such as u1 and U1 are different groups.")
@csv_options
@cluster_options
@common_options
def audit(paths: tuple[str, ...], **options: Any) -> None:
    """Check an output folder, or two or more datasets, for leaks. Exits with 1 on a leak."""
    with session.plain_messages(), session.scheduler(options):
        reports = _audit(paths, options)
    ok = all(report.ok for report in reports.values())
    if not options["as_json"]:
        print_reports(reports)
    elif "" in reports:
        click.echo(reports[""].to_json())
    else:
        each = [report.to_dict() for report in reports.values()]
        click.echo(json.dumps({"ok": ok, "splits": each}, indent=2))
    raise click.exceptions.Exit(0 if ok else 1)


def _audit(paths: tuple[str, ...], options: dict[str, Any]) -> dict[str, ds.AuditReport]:
    """Audit one path as an output folder, or several paths as the sides of one split."""
    if len(set(paths)) < len(paths):
        raise ds.SplitError("A path is given twice. Name each side once.")
    if len(paths) == 1:
        return ds.audit_output(paths[0], **_checks(options, []), **file_options(options))
    sides = {path: ds.open_dataset(path, **file_options(options)) for path in paths}
    return {"": ds.audit(sides, **_checks(options, sides[paths[0]].columns))}


def _checks(options: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Turn the command's options into keyword arguments for `audit` or `audit_output`."""
    checks: dict[str, Any] = {
        role: column_names(options[role], columns) for role in column_options()
    }
    checks |= {"groups": group_key(options, columns), "y": label(options, columns)}
    if options["missing"]:
        checks["missing"] = options["missing"]
    return checks | {"exact_keys": options["exact_keys"]}
