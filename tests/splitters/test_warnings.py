"""Splits that are delivered but may mislead, and plans that meet other data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli

pytestmark = pytest.mark.filterwarnings("error::dasksplit.SplitWarning")
STABLE = ds.Holdout({"train": 0.8, "test": 0.2}, stable=True)


def test_a_class_in_fewer_groups_than_folds(events):
    rare = events.assign(y=events.user.isin([1, 2]))
    with pytest.warns(ds.SplitWarning, match="'True' in 2"):
        next(ds.StratifiedGroupKFold(3).split(rare, "y", "user"))
    next(ds.StratifiedGroupKFold(2).split(rare, "y", "user"))


def test_lazy_hash_folds_of_rows_that_the_same_hash_chose(events):
    train, _ = STABLE.split(dd.from_pandas(events, 2), groups="row")[0]
    with pytest.raises(ds.SplitError, match="salt"):
        ds.HashKFold(5).plan(train[train.a > 0], groups="row")
    ds.HashKFold(5, salt=1).plan(train, groups="row")
    ds.HashKFold(5).plan(train, groups="user")


def test_a_hash_plan_meets_its_key_in_another_type(events, tmp_path):
    df = dd.from_pandas(events, 2)
    ds.HashKFold(3).plan(df, groups="user").save(tmp_path / "plan")
    plan, as_text = ds.load_plan(tmp_path / "plan"), df.astype({"user": "string"})
    expected = plan.assign(df).fold.compute().tolist()
    for other in (as_text, df.astype({"user": float})):
        assert plan.assign(other).fold.compute().tolist() == expected
    with pytest.raises(ds.SplitError, match="'user' holds strings, but it held integers"):
        plan.assign(as_text.assign(user="0" + as_text.user)).compute()
    with pytest.raises(ds.SplitError, match="'user' holds integers, but it held strings"):
        STABLE.plan(as_text, groups="user").assign(df).compute()


@pytest.mark.parametrize(("one", "other"), [("U1 ", "u1"), ("007", "7")])
def test_keys_that_are_probably_one(one, other, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,x\n{one},1\n{other},2\nz,3\n")
    data = ds.open_dataset(tmp_path / "a.csv")
    if one == "007":
        assert ds.LeaveOneGroupOut().plan(data, groups="id").n_splits == 3
        return
    with pytest.warns(ds.SplitWarning, match=f"{one!r} and {other!r}"):
        ds.GroupKFold(2).plan(data, groups="id")


def test_the_label_null_is_not_a_missing_label():
    df = dd.from_dict({"y": ["null", None, None, "x", "x", "x"] * 2}, 2)
    summary = ds.StratifiedKFold(2).plan(df, "y", missing="group").summary()
    counts = summary.filter(like="test_class").sum().to_dict()
    assert counts == {"test_class_'null'": 2, "test_class_x": 6, "test_class_null": 4}


def test_labels_and_parts_stay_text_on_a_terminal(tmp_path):
    df = dd.from_pandas(pd.DataFrame({"y": np.tile(["\x1b[2Ja", "b\r\u202e"], 10)}), 2)
    plan = ds.Holdout({"\x1b[31m": 0.5, "b": 0.5}).plan(df, "y")
    plan.save(tmp_path / "plan")
    for text in (repr(plan), plan.to_text(), cli("show", tmp_path / "plan")):
        assert text.replace("\n", "").isprintable()
        assert "class_\\x1b[2Ja" in text
