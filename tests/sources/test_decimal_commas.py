"""Numbers with decimal commas are binned by their values."""

import pandas as pd
import pytest

import dasksplit as ds


def test_bins_of_decimal_commas(tmp_path):
    amounts = ["0,5", "1.000", "2,25", "1.234,5", "1,125", "2 000,75"]
    rows = [f"{row};{amount}\n" for row, amount in enumerate(amounts)]
    (tmp_path / "a.csv").write_text("row;amount\n" + "".join(rows))
    with pytest.warns(ds.SplitWarning, match="separator"):
        data = ds.open_dataset(tmp_path / "a.csv")
    ds.StratifiedKFold(3, bins=2).plan(data, y="amount").write(data, tmp_path / "out")
    folds = [pd.read_csv(path, sep=";") for path in sorted((tmp_path / "out").glob("fold=*/*"))]
    assert [fold["row"].tolist() for fold in folds] == [[0, 1], [2, 3], [4, 5]]
