import json

import dask.dataframe as dd
import pandas as pd
import pytest

from dasksplit._cli.commands import main
from dasksplit._cli.methods import METHODS, flag
from tests.cases import CASES, TOO_MANY_TO_WRITE
from tests.helpers import cli, tree, write_files


def options_of(case):
    splitter, keys = CASES[case]
    options = ["--method", next(name for name, kind in METHODS.items() if kind is type(splitter))]
    for name, value in {**splitter._parameters(), **keys}.items():
        if isinstance(value, dict):
            value = ",".join(f"{part}={share}" for part, share in value.items())
        if value is not None and value is not False:
            options += [flag(name)] if value is True else [flag(name), value]
    return options


def read(out):
    frame = pd.read_parquet(out)
    return sorted(frame.filter(["split", "fold", "row"]).astype(str).itertuples(index=False))


@pytest.mark.parametrize(
    "case", [c for c in CASES if c not in (*TOO_MANY_TO_WRITE, "predefined-array")]
)
def test_each_method_writes_what_the_library_does(case, events_path, tmp_path):
    splitter, keys = CASES[case]
    df = dd.read_parquet(events_path)
    plan = splitter.plan(df, **keys)
    plan.write(df, tmp_path / "library")
    result = json.loads(cli("split", events_path, tmp_path / "cli", *options_of(case), "--json"))
    assert read(tmp_path / "cli") == read(tmp_path / "library")
    assert result["splits"][0]["test_rows"] == len(plan.split(df)[0].test)
    if plan.n_splits <= 2:
        cli("audit", tmp_path / "cli")


def test_method_names():
    assert {"kfold", "group-kfold", "leave-p-groups-out", "hash-kfold", "time-window-split"} < set(
        METHODS
    )


def test_split_ends_with_rows_and_groups_per_fold(events_path, tmp_path, cluster_address):
    printed = cli(
        "split", events_path, tmp_path / "out", "--groups", "user", "--scheduler", cluster_address
    )
    sizes = (
        pd.read_parquet(tmp_path / "out")
        .groupby("fold", observed=True)["user"]
        .agg(["size", "nunique"])
    )
    table = [line.split() for line in printed.splitlines()[-6:]]
    assert table == [
        ["fold", "rows", "groups"],
        *sizes.reset_index().astype(str).to_numpy().tolist(),
    ]
    assert cli("show", tmp_path / "out") == printed


@pytest.mark.parametrize("case", ["group-kfold", "stratified-kfold", "kfold-shuffled"])
def test_plan_then_apply(case, events_path, tmp_path):
    printed = cli("plan", events_path, tmp_path / "cli.plan", *options_of(case))
    assert cli("show", tmp_path / "cli.plan") == printed
    CASES[case][0].plan(dd.read_parquet(events_path), **CASES[case][1]).save(
        tmp_path / "python.plan"
    )
    for name in ("cli", "python"):
        assert (
            cli("split", events_path, tmp_path / name, "--plan", tmp_path / f"{name}.plan")
            == printed
        )
    assert read(tmp_path / "cli") == read(tmp_path / "python")


def test_a_saved_plan_on_other_data(events, events_path, tmp_path):
    few = write_files(events[events["user"] < 10], tmp_path / "few", 1)
    cli("plan", few, tmp_path / "plan", "--groups", "user")
    command = ["split", events_path, tmp_path / "out", "--plan", tmp_path / "plan"]
    assert "--unseen drop" in cli(*command, status=2)
    result = json.loads(cli(*command, "--unseen", "drop", "--json"))
    assert result["dropped_rows"] == (events["user"] >= 10).sum()


def test_the_output_may_lie_beside_what_a_glob_matches(events, tmp_path):
    write_files(events, tmp_path, 2)
    for _ in range(2):
        cli("split", tmp_path / "*.parquet", tmp_path / "out", "--groups", "user", "--overwrite")
    assert len(pd.read_parquet(tmp_path / "out")) == len(events)


def test_several_key_columns(events, events_path, tmp_path):
    for groups in (["--groups", "user,y"], ["--groups", "user", "--groups", "y"]):
        result = json.loads(
            cli("plan", events_path, tmp_path / "plan", *groups, "--json", "--overwrite")
        )
        assert (
            sum(fold["groups"] for fold in result["folds"]) == events.groupby(["user", "y"]).ngroups
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("split src out", "--groups"),
        ("split src out --groups usr", "Did you mean 'user'"),
        ("split src out --groups holes", "300 rows have a null in 'holes'. Pass --missing"),
        ("split src out --groups y", "greater than the number of groups: 3"),
        ("split src out --groups user --n-splits many", "whole number"),
        ("split src out --groups user --seed 1", "--shuffle"),
        ("split src out --groups user --test-size 0.2", "does not take --test-size"),
        ("split src out --groups user --column y", "already has a column"),
        ("split src out --method kfold --groups user", "does not keep groups together"),
        ("split src out --method holdout", "needs --sizes"),
        ("split src out --method holdout --sizes 0.8,0.2", "train=0.8"),
        ("split src out --plan notes.txt", "damaged"),
        ("split src out --plan notes.txt --groups user", "leave out --groups"),
        ("split src out --plan nothing", "does not exist"),
        ("split nothing out --groups user", "does not exist"),
        ("split empty out --groups user", "empty"),
        ("split empty out --groups user --method hash-kfold", "empty"),
        ("split src src --groups user --overwrite", "inside the source"),
        ("split src src/out --groups user", "inside the source"),
        ("split src/*.parquet . --groups user --overwrite", "inside the source"),
        ("split src/* src/out --groups user", "inside the source"),
        ("split src/**/*.parquet src/out --groups user", "inside the source"),
        ("split src empty --groups user --overwrite", "did not write"),
        ("split src notes.txt --groups user --overwrite", "is a file"),
        ("plan src notes.txt --groups user", "--overwrite"),
        ("plan src notes.txt --groups user --overwrite", "not a dasksplit plan"),
        ("show src", "no completion mark"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(
    arguments, message, events, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_files(events.assign(holes=events["a"].where(events["row"] % 2 > 0)), tmp_path / "src", 2)
    write_files(events[:0], tmp_path / "empty", 1)
    (tmp_path / "notes.txt").write_text("mine")
    before = tree(tmp_path)
    (line,) = cli(*arguments.split(), status=2).splitlines()
    assert message in line
    assert tree(tmp_path) == before


def test_no_parameter_of_a_splitter_hides_an_option():
    for command in main.commands.values():
        names = [parameter.name for parameter in command.params]
        assert len(set(names)) == len(names)
