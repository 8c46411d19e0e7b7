"""CSV and TSV, as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import dask
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dasksplit._sources.text.records import Dialect, Span, read_records
from dasksplit._storage.paths import FsPath
from tests.helpers import cli

HEADER = ["row", "key", "note"]
KEYS = ["007", "7", "NA", "null", "1,50", "é", "a", "A", " a"]
NOTES = ["1,50", 'say "hi"', "two\nlines", "two\r\nlines\n\n", "", "1e3", "\ufeffx"]
ROWS = [[str(row), KEYS[row % 9], NOTES[row % 7]] for row in range(45)]


def text(rows=(HEADER, *ROWS), **dialect):
    content = io.StringIO()
    csv.writer(content, **dialect).writerows(rows)
    return content.getvalue()


def zipped(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data.csv", data)
    return content.getvalue()


def folds(out, separator=","):
    found = {}
    for path in sorted(out.glob("fold=*/*")):
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file, delimiter=separator)
        assert header == HEADER
        found.setdefault(path.parent.name, []).extend(rows)
    return found


# Nine keys of five rows each: scikit-learn deals them out from the last in sorted order.
EXPECTED = {
    f"fold={fold}": [row for row in ROWS if row[1] in sorted(KEYS)[::-1][fold::3]]
    for fold in range(3)
}
CLEAN = text().encode()
VARIANTS = {
    "clean.csv": (CLEAN, [], ","),
    "bom.CSV": (b"\xef\xbb\xbf" + CLEAN, [], ","),
    "unix.csv": (text(lineterminator="\n", quoting=csv.QUOTE_ALL).encode(), [], ","),
    "no-last-newline.csv": (CLEAN.removesuffix(b"\r\n"), [], ","),
    "blank-lines.csv": (
        ("\n" + text([HEADER, [], *ROWS[:9], [], [" "], *ROWS[9:], ["", "", ""], []])).encode(),
        [],
        ",",
    ),
    "tabs.tsv": (text(delimiter="\t").encode(), [], "\t"),
    "tabs.txt": (text(delimiter="\t").encode(), ["--sep", "tab"], "\t"),
    "semicolons.csv": (text(delimiter=";").encode(), ["--sep", ";"], ";"),
    "utf-16.csv": (text().encode("utf-16"), ["--encoding", "utf-16"], ","),
    "title.csv": (b'Report "2025\n\n' + CLEAN, ["--skip-rows", 2], ","),
    "found-semicolons.csv": (text(delimiter=";").encode(), [], ";"),
    "found-tabs.csv": (text(delimiter="\t").encode(), [], "\t"),
    "found-utf-16.csv": (text().encode("utf-16"), [], ","),
    "found-title.csv": (b"Sales report\n" + CLEAN, [], ","),
    "found-padded-title.csv": (b"Sales report,,\n" + CLEAN, [], ","),
    "sep-line.csv": (("sep=|\n" + text(delimiter="|")).encode(), [], "|"),
    "joined-files.csv": (
        (text([HEADER, *ROWS[:20]]) + "\ufeff" + text([HEADER, *ROWS[20:]])).encode(),
        [],
        ",",
    ),
    "old-mac.csv": (text(lineterminator="\r", quoting=csv.QUOTE_ALL).encode(), [], ","),
    "data.csv.gz": (gzip.compress(CLEAN), [], ","),
    "data.tsv.bz2": (bz2.compress(text(delimiter="\t").encode()), [], "\t"),
    "data.csv.xz": (lzma.compress(CLEAN), [], ","),
    "data.csv.zst": (pa.compress(CLEAN, "zstd", asbytes=True), [], ","),
    "data.csv.zip": (zipped(CLEAN), [], ","),
}


@pytest.mark.parametrize("block_size", ["128MiB", 100])
@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_folds(name, block_size, tmp_path):
    content, options, separator = VARIANTS[name]
    (tmp_path / name).write_bytes(content)
    with dask.config.set({"dasksplit.block-size": block_size}):
        cli(
            "split", tmp_path / name, tmp_path / "out", "--groups", "key", "--n-splits", 3, *options
        )
    assert folds(tmp_path / "out", separator) == EXPECTED


cells = st.text('a,"\r\n ', max_size=6).map("x{}".format) | st.text('"\r\n,', min_size=1).map(
    '"{}'.format
)


@given(rows=st.lists(st.lists(cells, min_size=1, max_size=3), max_size=6), chunk=st.integers(1, 30))
def test_records_are_cut_as_the_csv_module_cuts_them(rows, chunk):
    place = FsPath.of("memory://records.csv")
    place.write(text(rows).encode())
    runs = read_records(place, Dialect(","), Span(), chunk)
    records = [record for run in runs for record in run.to_pylist()]
    assert records == [text([row]) for row in rows]


def test_records_are_written_back_byte_for_byte(tmp_path):
    lines = ["key,size\n", 'a,5" pipe\n', '"b",""\n', 'c,"so" it goes\n', "d, 1.50 \n"]
    (tmp_path / "data.csv").write_text("".join(lines))
    cli("split", tmp_path / "data.csv", tmp_path / "out", "--method", "kfold", "--n-splits", 2)
    written = [path.read_text() for path in sorted((tmp_path / "out").glob("*/*.csv"))]
    assert written == ["".join(lines[:3]), "".join(lines[:1] + lines[3:])]


def test_parquet_from_csv_and_lookalike_keys(tmp_path):
    (tmp_path / "data.csv").write_bytes(CLEAN)
    cli("plan", tmp_path / "data.csv", tmp_path / "plan", "--groups", "key", "--n-splits", 3)
    for out, options in (("csv", []), ("parquet", ["--format", "parquet"])):
        cli("split", tmp_path / "data.csv", tmp_path / out, "--plan", tmp_path / "plan", *options)
        assert "[' a', 'A', 'a']" in cli("audit", tmp_path / out, status=1)
        cli("audit", tmp_path / out, "--exact-keys")
    assert (
        pd.read_parquet(tmp_path / "parquet/fold=1").fillna("").to_numpy().tolist()
        == EXPECTED["fold=1"]
    )


def test_several_files_under_hive_directories(tmp_path):
    for site, content in (("007", "row\n1\n2"), ("x%2Cy", "row\r\n3\r\n")):
        (tmp_path / "data" / f"site={site}").mkdir(parents=True)
        (tmp_path / "data" / f"site={site}" / "rows.csv").write_bytes(content.encode())
    cli(
        "split",
        tmp_path / "data",
        tmp_path / "out",
        "--method",
        "leave-one-group-out",
        "--groups",
        "site",
    )
    found = pd.concat(
        pd.read_csv(path, dtype=str) for path in sorted((tmp_path / "out").glob("*/*.csv"))
    )
    assert found.to_dict("list") == {"row": ["1", "2", "3"], "site": ["007", "007", "x,y"]}


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("%Y-%m-%d", []),
        ("%Y-%m-%dT%H:%M:%S+02:00", []),
        ("%d/%m/%Y", ["--time-format", "%d/%m/%Y"]),
    ],
)
def test_times(pattern, options, tmp_path):
    days = pd.date_range("2024-01-28", periods=8).strftime(pattern)
    (tmp_path / "data.csv").write_text("\n".join(["day", *days[::-1]]))
    method = [
        "--method",
        "time-window-split",
        "--time",
        "day",
        "--n-splits",
        2,
        "--test-size",
        "3D",
    ]
    cli("split", tmp_path / "data.csv", tmp_path / "out", *method, *options)
    (first_test,) = (tmp_path / "out").glob("split=0/fold=test/*")
    assert first_test.read_text().split() == ["day", *days[2:5][::-1]]
    cli("audit", tmp_path / "out", *options)


BY_KEY, BY_DAY = (
    ["--groups", "key", "--n-splits", 2],
    ["--method", "time-window-split", "--time", "day"],
)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"text\nwell, yes\noh, no\n", ["--method", "kfold"], "--skip-rows"),
        (b"a,b\nx,1,2\ny,3,4\n", ["--method", "kfold"], "--skip-rows"),
        (b"Sales report\n" + CLEAN, [*BY_KEY, "--skip-rows", 0], "--skip-rows"),
        (b"Sales,report,2025\n" + CLEAN, BY_KEY, "--skip-rows"),
        ("key\né\nb\n".encode("cp1252"), BY_KEY, "--encoding"),
        (text().encode("utf-16"), [*BY_KEY, "--encoding", "utf-8"], "--encoding"),
        (b"key\0\0\0\1\n\2\0\n", BY_KEY, "--encoding"),
        (b"key;price, EUR\n1;1,50\n2;2,50\n", BY_KEY, "--sep ';'"),
        (b"KEY,Key\na,a\nb,b\n", BY_KEY, "Did you mean 'Key'? Letter case"),
        (b"key,key\na,b\n", BY_KEY, "several columns named 'key'"),
        (b'key,x\na,1\n,2\n"",3\nb,4\n', BY_KEY, "2 rows have a null"),
        (b'key,x\na,"1\nb,2\nc,3\n', BY_KEY, "quote that is not closed"),
        (b'key,x\na,"1\nb,"2\nc,3\n', BY_KEY, "quote that is not closed"),
        (CLEAN + b"Total,45\n", BY_KEY, "'Total,45'"),
        (b"", BY_KEY, "empty"),
        (b"key,x\n", BY_KEY, "empty"),
        (b"day\n01/02/2024\n03/02/2024\n", BY_DAY, "/02/2024'. Only ISO 8601"),
        (b"day\n01/02/2024\n13/02/2024\n", [*BY_DAY, "--time-format", "%m/%d/%Y"], "'13/02/2024'"),
        (b'y\n"1,50"\n2\n', ["--method", "stratified-kfold", "--y", "y", "--bins", 2], "1,50"),
    ],
)
def test_an_ambiguous_file_names_the_cause(content, options, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    assert message in cli("split", tmp_path / "data.csv", tmp_path / "out", *options, status=2)
    assert not (tmp_path / "out").exists()


def test_a_truncated_archive_is_named(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(CLEAN)[:-20])
    assert "data.csv.gz" in cli(
        "split", tmp_path / "data.csv.gz", tmp_path / "out", *BY_KEY, status=2
    )


@pytest.mark.parametrize(
    "cells", [['"Hello he said', "b", 'it is 5"'], ['"Hello" he said', "b", "c"]]
)
def test_a_file_written_without_quoting(cells, tmp_path):
    (tmp_path / "data.tsv").write_text(
        "key\tnote\n" + "".join(f"{n}\t{c}\n" for n, c in enumerate(cells))
    )
    command = ["split", tmp_path / "data.tsv", tmp_path / "out", *BY_KEY, "--format", "parquet"]
    assert "--no-quotes" in cli(*command, status=2)
    cli(*command, "--no-quotes")
    assert pd.read_parquet(tmp_path / "out").sort_values("key")["note"].tolist() == cells


def test_a_link_keeps_its_extension(tmp_path):
    (tmp_path / "blob").write_bytes(gzip.compress(CLEAN))
    (tmp_path / "data.csv.gz").symlink_to(tmp_path / "blob")
    cli("split", tmp_path / "data.csv.gz", tmp_path / "out", "--groups", "key", "--n-splits", 3)
    assert folds(tmp_path / "out") == EXPECTED
