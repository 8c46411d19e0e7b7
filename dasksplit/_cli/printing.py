"""Print results: as JSON, as tables on a terminal, and as plain text into a pipe."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

import dasksplit as ds


def print_plan(plan: ds.Plan, options: dict[str, Any]) -> None:
    """Print a plan's settings and sizes."""
    if options["as_json"]:
        click.echo(json.dumps(plan.to_dict(), indent=2))
    elif sys.stdout.isatty():
        _draw(plan)
    else:
        click.echo(plan.to_text())


def print_reports(reports: dict[str, ds.AuditReport]) -> None:
    """Print each audit report under the name of its split."""
    if not sys.stdout.isatty():
        click.echo("\n\n".join(f"{name}\n{report}".lstrip() for name, report in reports.items()))
        return
    for at, (name, report) in enumerate(reports.items()):
        if name:
            click.echo("\n" * bool(at) + name)
        _draw(report)


def _draw(result: ds.Plan | ds.AuditReport) -> None:
    from rich.console import Console

    Console().print(result)
