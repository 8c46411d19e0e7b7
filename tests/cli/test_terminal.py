"""What the command shows on a terminal, and in its help."""

import asyncio
import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import dask.config
import dask.dataframe as dd
import pytest
from rich.console import Console

import dasksplit as ds
from dasksplit._cli.commands import main
from dasksplit._cli.help import EXAMPLES
from dasksplit._cli.methods import METHODS
from dasksplit._engine.progress import named_pass
from tests.helpers import cli


def test_each_pass_shows_its_name_and_rows(scheduler, events_path, tmp_path, capsys):
    data = ds.open_dataset(events_path)
    with dask.config.set({"dasksplit.progress": True}):
        ds.GroupKFold(3).plan(data, groups="user").write(data, tmp_path / "out")
    shown = capsys.readouterr()
    assert shown.out == ""
    for name in ("counting groups", "writing"):
        assert re.search(rf"^{name} .* 600 rows .*\d/s +100% Completed", shown.err, re.M)


def test_a_pass_with_steps_takes_in_the_passes_inside(events_path, capsys):
    df = dd.read_parquet(events_path)
    progress = dask.config.set({"dasksplit.progress": True})
    with progress, pytest.raises(ds.SplitError), named_pass("fitting", steps=4) as shown:
        for _ in range(2):
            ds.KFold(2).plan(df)
            shown.advance()
        ds.KFold(2).plan(df, y="absent")
    assert re.fullmatch(r"fitting .* 1,200 rows .* 50% Time left .*\s*", capsys.readouterr().err)


def test_no_progress_goes_into_a_pipe(events_path, capsys):
    ds.KFold(2).plan(ds.open_dataset(events_path))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("command", ["dasksplit", *main.commands])
def test_help_has_every_option_and_ends_with_examples(command):
    text = cli("--help") if command == "dasksplit" else cli(command, "--help")
    options, examples = text.split("\nExamples:\n")
    assert all(line.startswith("  dasksplit ") for line in examples.splitlines())
    for option in main.commands.get(command, main).params:
        assert not option.opts[0].startswith("--") or f"  {option.opts[0]}" in options


def test_help_groups_the_options():
    sections = dict(re.findall(r"^(\w.*):\n((?: .*\n)+)", cli("split", "--help"), re.M))
    assert "--groups COLUMN" in sections["What to split by"]
    assert "--n-splits VALUE" in sections["The method's parameters"]
    assert set(METHODS) < set(re.findall(r"[a-z-]+", sections["What to split by"]))
    assert "--encoding" in sections["Reading files"]
    assert "--workers" in sections["Where it runs"]


def test_the_examples_in_the_help_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "make_events.py"))
    for example in (example for examples in EXAMPLES.values() for example in examples):
        again = ["--overwrite"] if example.startswith("split events/ folds/") else []
        assert cli(*shlex.split(example), *again)


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        (["--method", "group-kflod"], "group-kfold"),
        (["--method", "StratifiedGroupKFold"], "stratified-group-kfold"),
        (["--method", "k_fold"], "kfold"),
        (["--groups", "user", "--missing", "dorp"], "drop"),
        (["--groups", "usre"], "user"),
        (["--method", "time-window-split", "--time", "tiem"], "time"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(options, meant, events_path, tmp_path):
    assert f"Did you mean {meant!r}" in cli("split", events_path, tmp_path, *options, status=2)


def test_a_message_holds_no_control_code(tmp_path):
    message = cli("show", tmp_path / "a\x1b]0;title\x07", status=2)
    assert r"a\x1b]0;title\x07 does not exist" in message


def drawn(result, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(result)
    return console.file.getvalue()


def test_tables_fit_the_terminal_and_keep_labels_as_text(events):
    labels = {0: "[/bold]", 1: ":smile:", 2: "\x1b[31m\r"}
    df = dd.from_pandas(events.assign(y=events.y.map(labels)))
    plan = ds.StratifiedGroupKFold(3).plan(df, "y", "user")
    report = ds.audit({"[red]a": df, "b": df}, y="y")
    for result in (plan, report):
        text = drawn(result, 50)
        assert "\x1b" not in text
        assert "…" not in text
        for label in ("[/bold]", ":smile:", r"\x1b[31m\r"):
            assert f" class_{label} │" in text
    assert "│ [red]a │" in drawn(report, 50)
    cells = [re.findall(r"\d+", line) for line in drawn(plan, 200).splitlines()[-4:-1]]
    assert cells == [[str(size) for size in fold.values()] for fold in plan.to_dict()["folds"]]


def test_tables_are_drawn_on_a_terminal_alone(events_path, tmp_path, capsys, monkeypatch):
    out = str(tmp_path / "out")
    assert "│" not in cli("split", events_path, out, "--groups", "user") + cli("audit", out)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for arguments in (["show", out], ["audit", out], ["show", out, "--json"]):
        main(arguments, standalone_mode=False)
        assert ("│" in capsys.readouterr().out) == ("--json" not in arguments)


def test_calls_that_a_client_abandons_are_not_logged(
    cluster_address, events_path, tmp_path, caplog
):
    cli("split", events_path, tmp_path / "out", "--groups", "user", "--scheduler", cluster_address)
    loop = asyncio.new_event_loop()
    loop.create_future().set_exception(TimeoutError("Timeout"))
    loop.close()
    assert "never retrieved" not in caplog.text
