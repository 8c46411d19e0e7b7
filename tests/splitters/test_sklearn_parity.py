"""The folds, errors and reprs of the installed scikit-learn."""

import os
import pickle
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version
from sklearn import model_selection as sk

import dasksplit as ds
from dasksplit._solvers.greedy import lightest_fold_first
from dasksplit._solvers.stratified_groups import place
from tests.helpers import as_lists, rows_of

since_1_9 = pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.9"), reason="older versions order groups otherwise"
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

seeds = st.integers(0, 2**32 - 1)
folds = st.integers(2, 5)
sizes = st.none() | st.integers(1, 12) | st.sampled_from([0.1, 0.25, 0.5, 0.7])
kfold = st.fixed_dictionaries({"n_splits": folds}) | st.fixed_dictionaries(
    {"n_splits": folds, "shuffle": st.just(True), "random_state": seeds}
)
repeated = st.fixed_dictionaries(
    {"n_splits": folds, "n_repeats": st.integers(1, 3), "random_state": seeds}
)
shuffled = st.fixed_dictionaries(
    {"n_splits": folds, "test_size": sizes, "train_size": sizes, "random_state": seeds}
)
ARGUMENTS = {
    "GroupKFold": kfold,
    "StratifiedGroupKFold": kfold,
    "GroupShuffleSplit": shuffled,
    "LeaveOneGroupOut": st.just({}),
    "LeavePGroupsOut": st.fixed_dictionaries({"n_groups": st.integers(1, 3)}),
    "KFold": kfold,
    "StratifiedKFold": kfold,
    "RepeatedKFold": repeated,
    "RepeatedStratifiedKFold": repeated,
    "ShuffleSplit": shuffled,
    "StratifiedShuffleSplit": shuffled,
    "LeaveOneOut": st.just({}),
    "LeavePOut": st.fixed_dictionaries({"p": st.integers(1, 2)}),
    "TimeSeriesSplit": st.fixed_dictionaries(
        {
            "n_splits": folds,
            "max_train_size": st.none() | st.integers(1, 9),
            "test_size": st.none() | st.integers(1, 5),
            "gap": st.integers(0, 3),
        }
    ),
}
NAMES = [
    pytest.param(name, marks=since_1_9 if name.endswith("GroupKFold") else ()) for name in ARGUMENTS
]


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(seeds))
    rows = draw(st.integers(2, 50))
    keys = draw(st.sampled_from([np.arange(-4, 8) * 7, np.array([*"zaéBb_0", "10", "9", ""])]))
    labels = draw(
        st.sampled_from([np.array([5, -1, 3]), np.array(["b", "a"]), np.array([1.0, 0.0])])
    )
    return pd.DataFrame(
        {
            "row": range(rows),
            "g": keys[rng.zipf(1.3, rows) % len(keys)],
            "y": rng.choice(labels, rows),
        }
    )


def outcome(splitter, frame):
    """Return the splits and whether a class was warned of, or None for a refusal."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            splits = as_lists(splitter.split(frame, np.asarray(frame["y"]), np.asarray(frame["g"])))
        except ValueError:
            return None
    about = ("least populated", "groups parameter is ignored")
    return splits, [any(topic in str(w.message) for w in caught) for topic in about]


def differs_by_design(expected):
    return expected is not None and not all(test for _, test in expected[0])


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(data=st.data(), frame=tables())
def test_in_memory_results_errors_warnings_and_repr(name, data, frame):
    arguments = data.draw(ARGUMENTS[name])
    ours, theirs = getattr(ds, name)(**arguments), getattr(sk, name)(**arguments)
    assert repr(ours) == repr(theirs)
    expected = outcome(theirs, frame)
    found = outcome(pickle.loads(pickle.dumps(ours)), frame)
    if differs_by_design(expected):
        assert all(test for _, test in found[0])
    else:
        assert found == expected
    if expected is not None:
        assert ours.get_n_splits(frame, frame["y"], frame["g"]) == len(expected[0])


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(data=st.data(), frame=tables(), partitions=st.integers(1, 11))
def test_dask_folds_whatever_the_partitioning(name, data, frame, partitions):
    arguments = data.draw(ARGUMENTS[name])
    expected = outcome(getattr(sk, name)(**arguments), frame)
    # Group folds do not depend on the order of the rows either.
    reordered = frame.sample(frac=1, random_state=partitions) if "Group" in name else frame
    df = dd.from_pandas(reordered, npartitions=partitions, sort=False)
    if expected is None:
        with pytest.raises(ValueError):
            getattr(ds, name)(**arguments).plan(df, "y", "g")
    elif not differs_by_design(expected):
        splits = getattr(ds, name)(**arguments).split(df, "y", "g")
        assert len(splits) == len(expected[0])
        at = data.draw(st.integers(0, len(splits) - 1))
        assert [sorted(rows_of(side)) for side in splits[at]] == [
            sorted(r) for r in expected[0][at]
        ]


def test_repeated_group_kfold_shares_one_stream(events):
    rng = np.random.RandomState(3)
    once = sk.GroupKFold(3, shuffle=True, random_state=rng)
    expected = [s for _ in range(4) for s in as_lists(once.split(events, groups=events["user"]))]
    assert as_lists(ds.RepeatedGroupKFold(3, 4, 3).split(events, groups="user")) == expected


@pytest.mark.parametrize(
    "name", ["ShuffleSplit", "RepeatedStratifiedKFold", "StratifiedShuffleSplit"]
)
def test_random_state_objects_advance_as_in_sklearn(name, events):
    ours, theirs = (getattr(m, name)(random_state=np.random.RandomState(1)) for m in (ds, sk))
    for _ in range(2):
        assert as_lists(ours.split(events, events["y"])) == as_lists(
            theirs.split(events, events["y"])
        )


def test_two_dimensional_labels(events):
    y = np.column_stack([events["y"] * 5, events["preset"]])
    ours, theirs = (m.StratifiedShuffleSplit(2, test_size=0.3, random_state=0) for m in (ds, sk))
    assert as_lists(ours.split(y, y)) == as_lists(theirs.split(y, y))
    with pytest.raises(ValueError, match="binary and multiclass"):
        next(ds.StratifiedKFold().split(y, y))


def test_predefined_split():
    numbers = [1, 1, 1, -1, -1, -1, 2, 2, 2, 2]
    ours, theirs = ds.PredefinedSplit(numbers), sk.PredefinedSplit(numbers)
    assert repr(ours) == repr(theirs)
    assert ours.get_n_splits() == 2
    assert as_lists(ours.split()) == as_lists(theirs.split())
    df = dd.from_dict({"row": range(10), "number": numbers}, npartitions=3)
    for splitter in (ours, ds.PredefinedSplit("number")):
        assert [(rows_of(a), rows_of(b)) for a, b in splitter.split(df)] == as_lists(theirs.split())
    with pytest.raises(ValueError, match="3 entries, but there are 10 rows"):
        ds.PredefinedSplit([0, 1, 2]).plan(df)


def test_no_stratified_group_fold_is_empty():
    groups, y = [0, 0, 0, 1, 1, 1, 2, 3, 3], [1, 1, 1, 0, 1, 1, 1, 0, 0]
    tests = [test for _, test in ds.StratifiedGroupKFold(4).split(y, y, groups)]
    assert sorted(test.tolist() for test in tests) == [[0, 1, 2], [3, 4, 5], [6], [7, 8]]


@given(seed=seeds, n_folds=st.integers(2, 9))
def test_greedy_runs_equal_the_plain_loop(seed, n_folds):
    rows = np.random.default_rng(seed).zipf(1.7, 300)
    loads, expected = np.zeros(n_folds, int), np.empty(len(rows), int)
    for group in np.argsort(rows, kind="stable")[::-1]:
        expected[group] = loads.argmin()
        loads[expected[group]] += rows[group]
    assert lightest_fold_first(rows, n_folds).tolist() == expected.tolist()


@since_1_9
@pytest.mark.parametrize(("classes", "n_folds"), [(1, 9), (3, 5), (9, 10), (21, 4), (128, 3)])
def test_stratified_groups_with_and_without_numba(classes, n_folds):
    from dasksplit._solvers.stratified_compiled import place_compiled

    rng = np.random.default_rng(classes)
    groups, y = rng.integers(0, 400, 1500), rng.integers(0, classes, 1500)
    ours, theirs = (m.StratifiedGroupKFold(n_folds).split(y, y, groups) for m in (ds, sk))
    assert as_lists(ours) == as_lists(theirs)
    counts = rng.poisson(0.7, (2000, classes)).astype(float)
    arguments = counts, counts.sum(axis=0), n_folds
    assert place_compiled(*arguments).tolist() == place(*arguments).tolist()


def solve_compiled(first="", **environment):
    """Return, from a new process, a fold's rows and how often the solver came from a cache."""
    program = (
        f"{first}import dasksplit; groups = range(6000); y = [group % 2 for group in groups];"
        "test = next(dasksplit.StratifiedGroupKFold(3).split(y, y, groups))[1];"
        "from dasksplit._solvers.stratified_compiled import place_compiled;"
        "print(len(test), sum(place_compiled.stats.cache_hits.values()))"
    )
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, text=True, env=os.environ | environment).split()


def test_the_compiled_solver_loads_from_its_cache(tmp_path):
    runs = [solve_compiled(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert runs == [["2000", "0"], ["2000", "1"]]


@pytest.mark.slow
def test_the_compiled_solver_needs_no_writable_folder():
    # numba tries a folder with a temporary file, and permissions do not stop root.
    read_only = "import tempfile; tempfile.TemporaryFile = lambda dir: open('/none/such');"
    assert solve_compiled(read_only) == ["2000", "0"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("KFold", {"n_splits": 1}),
        ("KFold", {"n_splits": 2.5}),
        ("KFold", {"shuffle": "yes"}),
        ("GroupKFold", {"random_state": 0}),
        ("RepeatedKFold", {"n_repeats": 0}),
    ],
)
def test_bad_arguments_raise_the_same_type(name, arguments):
    with pytest.raises((ValueError, TypeError)) as theirs:
        getattr(sk, name)(**arguments)
    with pytest.raises(theirs.type):
        getattr(ds, name)(**arguments)


@pytest.mark.parametrize(
    ("splitter", "y", "groups", "message"),
    [
        (ds.GroupKFold(2), None, None, "'groups' parameter should not be None"),
        (ds.GroupKFold(2), None, [1, 2, 3], "inconsistent numbers"),
        (ds.GroupKFold(2), None, ["a", "b", np.nan, "c"], "1 row has a null"),
        (ds.StratifiedKFold(2), [0.5, 0.5, 1.5, 1.5], None, "continuous"),
    ],
)
def test_bad_data_in_memory(splitter, y, groups, message):
    with pytest.raises(ValueError, match=message):
        next(splitter.split(np.zeros((4, 2)), y, groups))
