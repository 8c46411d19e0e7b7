"""No file of a table is left out for its name alone."""

import pandas as pd
import pytest

import dasksplit as ds

ROWS = pd.DataFrame({"user": range(6), "x": list("abcdef")})
SAVE = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parquet": pd.DataFrame.to_parquet,
    "arrow": pd.DataFrame.to_feather,
}


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize(
    ("format", "name"),
    [
        ("jsonl", "b.json"),
        ("csv", "_other.csv"),
        ("csv", "b.txt"),
        ("csv", "license_2024"),
        ("parquet", "_2024/b.parquet"),
        ("arrow", ".b.arrow"),
    ],
)
def test_a_file_of_the_same_table_is_refused(format, name, tmp_path):
    other = tmp_path / name
    other.parent.mkdir(exist_ok=True)
    SAVE[format](ROWS, tmp_path / f"a.{format}")
    SAVE[format](ROWS, other)
    with pytest.raises(ds.SplitError, match=f"{name} has the format and the columns"):
        ds.open_dataset(tmp_path)
    SAVE[format](ROWS.add_prefix("other_"), other)
    assert len(ds.open_dataset(tmp_path).to_dask()) == 6


def test_a_glob_takes_what_it_matches_but_for_the_copies_of_tools(tmp_path):
    for name in ("a.csv", "_other.csv", ".ipynb_checkpoints/a.csv", "_temporary/0/a.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        ROWS.to_csv(tmp_path / name, index=False)
    for pattern in ("*.csv", "**/*.csv"):
        assert len(ds.open_dataset(tmp_path / pattern).to_dask()) == 12
