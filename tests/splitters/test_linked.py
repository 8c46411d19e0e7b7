import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import as_lists, cli, write_files
from tests.splitters.time_data import in_pieces, make_log, splits_of

LINKED = ds.linked("user", "device", ignore=[-1, "unknown"])
rng = np.random.default_rng(0)
FRAME = make_log(400).assign(
    user=rng.integers(0, 500, 400),
    device=[f"d{n}" if n < 700 else "unknown" for n in rng.integers(0, 900, 400)],
    y=rng.integers(0, 2, 400),
)
FRAME.loc[(FRAME.row % 10 == 0) & (FRAME.device != "unknown"), "user"] = -1
pytestmark = pytest.mark.filterwarnings("error::dasksplit.SplitWarning")


def components(frame):
    """Spread the lowest value along the links until nothing changes."""
    user, device = frame.user.where(frame.user != -1), frame.device.where(frame.device != "unknown")
    group = user.fillna(1000 + device.rank(method="dense"))
    while True:
        spread = pd.concat([group.groupby(key).transform("min") for key in (user, device)], axis=1)
        if spread.min(axis=1).equals(group):
            return group
        group = spread.min(axis=1)


@pytest.mark.parametrize(
    "cv",
    [
        ds.GroupKFold(3),
        ds.RepeatedGroupKFold(2, 2, 0),
        ds.StratifiedGroupKFold(3),
        ds.GroupShuffleSplit(2, random_state=0),
        ds.GroupBootstrap(2, random_state=0),
        ds.LeaveOneGroupOut(),
        ds.Holdout({"train": 0.7, "test": 0.3}, random_state=0),
        ds.LeaveLastOut("time"),
        ds.TimeHoldout("time", {"train": 0.5, "test": 0.5}, new_groups=True),
        ds.TimeWindowSplit("time", 2, period="Q", new_groups=True),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_linked_groups_split_as_their_components_do(cv):
    expected = as_lists(cv.split(FRAME, FRAME.y, components(FRAME)))
    assert list(map(tuple, splits_of(cv, FRAME, y="y", groups=LINKED))) == expected


def test_order_changes_nothing_on_any_scheduler(scheduler, tmp_path):
    df = dd.read_parquet(write_files(FRAME.sample(frac=1, random_state=0), tmp_path / "in", 9))
    ds.StratifiedGroupKFold(3).plan(df, "y", LINKED).save(tmp_path / "plan")
    found = ds.load_plan(tmp_path / "plan").assign(df).compute()
    _, test = next(ds.StratifiedGroupKFold(3).split(FRAME, "y", LINKED))
    assert sorted(found.row[found.fold == 0]) == test.tolist()


def pairs(*rows):
    return dd.from_pandas(pd.DataFrame(rows, columns=["a", "b"], dtype="Int64"), 2)


APART = [(n, n + 1) for n in range(20)]
AB = ds.linked("a", "b")


def test_columns_are_separate_name_spaces():
    assert ds.LeaveOneGroupOut().get_n_splits(pairs(*APART), groups=AB) == 20


def test_a_row_with_no_value_follows_missing():
    df = pairs(*APART, (None, 1), (None, None), (None, None))
    with pytest.raises(ds.SplitError, match="2 rows have a null in linked"):
        ds.GroupKFold(2).plan(df, groups=AB)
    for missing, rows, groups in (("drop", 21, 20), ("group", 23, 21)):
        plan = ds.LeaveOneGroupOut().plan(df, groups=AB, missing=missing)
        assert (len(plan.assign(df)), plan.n_splits) == (rows, groups)


def test_a_placeholder_is_named():
    with pytest.warns(ds.SplitWarning, match=r"link the most are device='unknown' \(\d+ links"):
        ds.GroupKFold(2).plan(in_pieces(FRAME), groups=ds.linked("user", "device", ignore=[-1]))


def test_new_rows_may_join_groups_of_one_fold_only():
    plan = ds.GroupKFold(2).plan(pairs(*APART), groups=AB)
    folds = plan.assign(pairs(*APART)).fold.compute().to_numpy()
    same, other = np.flatnonzero(folds == folds[0])[1], np.flatnonzero(folds != folds[0])[0]
    assert plan.assign(pairs((0, same + 1))).fold.compute().tolist() == [folds[0]]
    with pytest.raises(ds.SplitError, match="join linked groups of different folds"):
        plan.assign(pairs((0, other + 1))).compute()
    bridge = pairs((0, 99), (other, 99))
    with pytest.raises(ds.SplitError, match="'b' has keys that the plan has never seen"):
        plan.assign(bridge).compute()
    assert len(plan.assign(bridge, unseen="drop")) == 0
    with pytest.raises(ds.SplitError, match=f"that of a=0 and that of a={other}"):
        plan.extend(bridge)
    grown = pairs(*APART, (0, 99), (same, 99), (-5, -5), (-6, -5))
    with pytest.warns(ds.SplitWarning, match="One linked group has 17%"):
        found = plan.extend(grown).assign(grown).fold.compute().tolist()
    assert found == [*folds, folds[0], folds[0], 1 - folds[0], 1 - folds[0]]


def test_a_hash_cannot_follow_links():
    with pytest.raises(ds.SplitError, match="cannot follow linked"):
        ds.HashKFold().plan(pairs(*APART), groups=AB)


def test_from_the_command_line(tmp_path):
    FRAME.to_csv(tmp_path / "log.csv", index=False)
    options = "--linked user,device --linked-ignore -1 --linked-ignore unknown"
    cli("split", tmp_path / "log.csv", tmp_path / "out", *options.split())
    folds = {path.parent.name: pd.read_csv(path) for path in tmp_path.glob("out/*/*.csv")}
    fold = pd.concat(folds, names=["fold"]).reset_index("fold").set_index("row").fold
    assert fold.groupby(components(FRAME)).nunique().max() == 1
    assert fold.value_counts().tolist() == [80] * 5
