"""A wrong kind of argument to `train_test_split` is named."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds

TABLE = pd.DataFrame({"a": range(8), "y": [0, 1] * 4})


@pytest.fixture(params=["pandas", "dask"])
def frame(request):
    return TABLE if request.param == "pandas" else dd.from_pandas(TABLE, 2)


@pytest.mark.parametrize("given", [{"a": [1]}, {1, 2}, 0.2, None])
def test_an_input_without_rows(given, frame):
    with pytest.raises(TypeError, match=f"Input 2 must be .* not this {type(given).__name__}"):
        ds.train_test_split(frame, given)


@pytest.mark.parametrize(
    ("name", "value"),
    [("shuffle", "no"), ("stratify", True), ("test_size", "a"), ("random_state", 1.5)],
)
def test_an_option(name, value, frame):
    with pytest.raises((TypeError, ds.SplitError), match=f"^{name}"):
        ds.train_test_split(frame, **{name: value})


@pytest.mark.parametrize("shuffle", [0, np.False_])
def test_other_ways_to_say_false(shuffle):
    assert ds.train_test_split(range(4), shuffle=shuffle) == [[0, 1, 2], [3]]
