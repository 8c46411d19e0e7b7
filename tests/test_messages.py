"""Messages name arguments in Python, and options on the command line."""

import ast
import re
from pathlib import Path

import dask.dataframe as dd
import pytest

import dasksplit as ds
from dasksplit._base.errors import worded
from dasksplit._cli.commands import main
from tests.helpers import cli


def sentences():
    """Yield each text of several words outside the command line's own code, but no docstring."""
    for path in Path(ds.__file__).parent.rglob("*.py"):
        skipped = set()
        for node in ast.walk(ast.parse(path.read_text())) if "_cli" not in path.parts else ():
            text = ""
            if isinstance(node, ast.Expr):
                skipped.add(node.value)
            elif isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                text = "".join(p.value if isinstance(p, ast.Constant) else "x" for p in node.values)
            elif isinstance(node, ast.Constant) and node not in skipped:
                text = node.value
            if isinstance(text, str) and " " in text:
                yield text


def test_python_callers_read_no_options():
    assert [text for text in map(worded, sentences()) if re.search("--[a-z]", text)] == []


def test_every_option_that_a_message_names_exists():
    options = {o for command in main.commands.values() for p in command.params for o in p.opts}
    named = {option for text in sentences() for option in re.findall("--[a-z][a-z-]+", text)}
    assert len(named) > 20 and named <= options


def test_one_fault_in_both_forms(events, tmp_path):
    events.assign(user=events.user.where(events.row > 2)).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(ds.SplitError, match='Pass missing="drop" to leave such rows out, or miss'):
        ds.GroupKFold(2).plan(dd.read_parquet(path), groups="user")
    said = cli("split", path, tmp_path / "out", "--groups", "user", status=2)
    assert "Pass --missing drop to leave such rows out, or --missing group to" in said
