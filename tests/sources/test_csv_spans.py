"""A large CSV file is cut into spans, wherever its line breaks and quotes fall."""

import csv
import io
import random

import dask
import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._sources.text import records as text_records
from dasksplit._sources.text.records import Dialect, read_records, spans
from dasksplit._storage.paths import FsPath

PARTS = ["7,u1,x\n", "\n", "\r\n", "\r", ",", '"', '""', "é", "\\", "word"]


def record(rng, ending, quotes):
    cells = ["x"]
    for _ in range(2):
        cell = "".join(rng.choices(PARTS, k=rng.randrange(5)))
        escaped = cell.replace('"', '""')
        if quotes == "backslash":
            escaped = cell.replace("\\", "\\\\").replace('"', '\\"')
        cells.append(rng.choice([f'"{escaped}"', f'"{escaped}"', '5" pipe', "plain", ""]))
    rng.shuffle(cells)
    return ",".join(cells) + ending


def read_in_spans(content, dialect, block_size):
    file = FsPath.of("memory://spans.csv")
    file.write(content)
    parts = spans(file, len(content), "utf-8", 0, block_size)
    runs = (run for span in parts for run in read_records(file, dialect, span, 37))
    return [record for run in runs for record in run.to_pylist()]


@pytest.fixture
def short_sight(monkeypatch):
    monkeypatch.setattr(text_records, "_LOOK_BACK", 3)
    monkeypatch.setattr(text_records, "_LONGEST_RECORD", 150)


@pytest.mark.parametrize("quotes", ["double", "backslash"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_spans_hold_each_record_once(ending, quotes, short_sight):
    rng = random.Random(0)
    for _ in range(12):
        records = [record(rng, ending, quotes) for _ in range(25)]
        records[9:9] = [f"1,2,3{ending}"] * rng.choice([0, 60])
        content, dialect = "".join(records).encode(), Dialect(",", quotes=quotes)
        assert read_in_spans(content, dialect, rng.randrange(5, 60)) == records


def test_a_quote_that_is_never_closed_is_refused_by_some_span(short_sight):
    with pytest.raises(ds.SplitError, match="not closed"):
        read_in_spans(b'1,"a\n' + b"2,b\n" * 200, Dialect(","), 50)


def test_cells_that_look_like_rows(tmp_path, scheduler):
    lookalike = "".join(f"{n},u{n},x\n" for n in range(9000))
    frame = pd.DataFrame({"row": range(8), "user": list("abcd") * 2, "note": lookalike})
    frame.to_csv(tmp_path / "data.csv", index=False)
    with dask.config.set({"dasksplit.block-size": "70kB"}):
        data = ds.open_dataset(tmp_path / "data.csv")
        ds.KFold(2).plan(data).write(data, tmp_path / "out")
    assert data.to_dask().npartitions > 10
    parts = map(pd.read_csv, sorted((tmp_path / "out").glob("*/*.csv")))
    assert pd.concat(parts).to_dict("list") == frame.to_dict("list")


def test_backslashes_are_read_as_the_csv_module_reads_them(tmp_path):
    rows = [["a", "b"], *([f"x{cell}", f"y,{cell}\\"] for cell in PARTS)]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\").writerows(rows)
    (tmp_path / "data.csv").write_text(text.getvalue(), "utf-8", newline="")
    frame = ds.open_dataset(tmp_path / "data.csv", quotes="backslash").to_dask().compute()
    assert frame.to_numpy().tolist() == rows[1:]
