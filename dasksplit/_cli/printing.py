"""Print results: as JSON, or as text."""

from __future__ import annotations

import json
from typing import Any

import click

import dasksplit as ds


def print_plan(plan: ds.Plan, options: dict[str, Any]) -> None:
    """Print a plan's settings and sizes."""
    click.echo(json.dumps(plan.to_dict(), indent=2) if options["as_json"] else plan.to_text())
