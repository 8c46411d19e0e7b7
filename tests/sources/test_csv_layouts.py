"""The separator, the header and the first row are found, and the user is told."""

import warnings

import pytest

import dasksplit as ds

NAMES = ["user", "day", "amount"]
NUMBERED = ["column_1", "column_2", "column_3"]
ROWS = [[f"u{n % 3}", f"2025-01-{n + 1:02}", f"{n}.5"] for n in range(8)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = ",".join(NAMES) + "\n" + BODY


@pytest.fixture
def read(tmp_path):
    def run(text, name="data.csv", **options):
        (tmp_path / name).write_text(text)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            data = ds.open_dataset(tmp_path / name, **options)
        rows = data.to_dask().compute(scheduler="sync").fillna("").to_numpy().tolist()
        return data.columns, rows, " ".join(str(note.message) for note in caught)

    return run


@pytest.mark.parametrize(
    ("text", "names", "note"),
    [
        (CLEAN.replace(",", "|"), NAMES, "Took '|' for the separator"),
        ("Orders\n\n" + CLEAN.replace(",", ";"), NAMES, "Took line 3 for the header"),
        ("Orders, 2025\n" + CLEAN.replace(",", ";"), NAMES, "Took ';'"),
        ("# Made: 2025-02-01\n# By: a, b, c, d\n" + CLEAN, NAMES, "Took line 3"),
        ("Exported,2025-02-01,\n,,\n" + CLEAN, NAMES, "Took line 3"),
        ("Who,,What\n" + CLEAN, NAMES, "Took line 2"),
        (BODY, NUMBERED, "without a header"),
        (CLEAN + "user,day,amount\n", NAMES, "header comes again"),
        ("user,,\n" + BODY, ["user", "column_2", "column_3"], ""),
        ("a,a,a_1\n" + BODY, ["a_1_", "a_2", "a_1"], ""),
        (",day,amount\n" + BODY, ["", "day", "amount"], ""),
    ],
)
def test_the_table_is_found(text, names, note, read):
    columns, rows, notes = read(text)
    assert (columns, rows) == (names, ROWS)
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("0,1,2\n0.5,6,7\n0.25,3,2\n", ""),
        ("name,2020,2021\nx,3,4\ny,5,6\n", ""),
        ("400,402,404,406\n0.5,1,2,3\n0.25,4,5,6\n", ""),
        ("sample,400.5,433.1\ns1,0.5,0.25\ns2,0.75,0.5\ns3,1,2\n", ""),
        ("store,2024-01,2024-02\nnorth,3,4\nsouth,5,6\n", ""),
        (",0,1,2\n0,5,6,7\n1,4,3,2\n", ""),
        ("name,city\nAnn,Paris\nBob,Rome\n", ""),
        ("Id,Which towns?,,Age\n,One,Two,Answer\n1,a,b,30\n2,a,,31\n3,,b,32\n", "units"),
        ("id,2020\n1,3\n2,5\n", ""),
        ("tags\na;b\nc;d\n", "sep=';'"),
        ("a,b\n#1,2\n'3,4'\n", ""),
        ("a,b\nNA,x\n1,y\n2,z\n3,z\n", ""),
        (",score\nBob,unknown\nAl,3\n", ""),
        (CLEAN.replace("amount\n", "amount\n,,$\n"), "units"),
        (CLEAN + "Total,,32\n", "totals"),
    ],
)
def test_a_first_line_that_can_be_the_header_stays_it(text, note, read):
    columns, rows, notes = read(text)
    assert [columns, *rows] == [line.split(",") for line in text.splitlines()]
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("first", "row"),
    [
        ("1.5,7,5", "{n},{n},3"),
        ("007,7,5", "1{n:02},{n},3"),
        ("12/31/2023,7,0.5", "1/{n}/2024,{n},1.{n}"),
        ("u0,,$5", "u{n},x,${n}"),
        ("ann@example.org,77", "user{n}@example.com,{n}"),
        ("0,Toy Story", "{n},Film"),
        ("-3", "{n}"),
    ],
)
def test_a_first_row_of_data_is_not_lost(first, row, read):
    lines = [first, *(row.format(n=n) for n in range(1, 12))]
    assert read("\n".join(lines))[1] == [line.split(",") for line in lines]


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n5,6,7\n4,3,2\n",
        "Ann,30\nBob,41\nCy,7\n",
        "Ann,2000\nBob,41\nCy,7\n",
        "Ann,NA\nBob,41\nCy,7\n",
        "1,Ann,unknown\n2,Bob,30\n3,Cy,41\n",
        "img/cat_1.jpg,cat\nimg/dog_1.jpg,dog\n",
        "user1,user2\nuser5,user9\n",
        "word\nword\nother\n",
    ],
)
def test_a_first_line_that_could_be_either_needs_an_option(text, read):
    with pytest.raises(ds.SplitError, match=r"skip_rows=0.*no_header=True"):
        read(text)
    header, *rows = (line.split(",") for line in text.splitlines())
    assert read(text, skip_rows=0)[:2] == (header, rows)
    assert read(text, no_header=True)[1] == [header, *rows]


@pytest.mark.parametrize("options", [{}, {"sep": "::"}])
def test_the_separator_of_movielens(options, tmp_path, read):
    rows = [[str(n), f'"Part" {n}: The End, Again', "Drama|War"] for n in range(9)]
    text = "".join("::".join(row) + "\n" for row in rows)
    assert read(text, "movies.dat", **options)[:2] == (NUMBERED, rows)
    data = ds.open_dataset(tmp_path / "movies.dat", **options)
    ds.GroupKFold(3).plan(data, groups="column_1").write(data, tmp_path / "out")
    lines = [line for f in tmp_path.glob("out/*/*") for line in f.read_text().splitlines()[1:]]
    assert sorted(lines) == text.splitlines()
    assert ds.audit_output(tmp_path / "out")[""].ok


def test_options_win(read):
    assert read(BODY, skip_rows=0) == (ROWS[0], ROWS[1:], "")
    assert read(CLEAN, no_header=True) == (NUMBERED, [NAMES, *ROWS], "")
    assert read(CLEAN, no_header=True, skip_rows=2) == (NUMBERED, ROWS[1:], "")
    assert read("a;b\n1;2\n", sep=",") == (["a;b"], [["1;2"]], "")


@pytest.mark.parametrize(
    ("written", "cell"),
    [(r'"say \"hi\", twice"', 'say "hi", twice'), (r'"C:\"', "C:\\"), (r'"x\""y"', r"x\"y")],
)
def test_backslashes(written, cell, read):
    assert read(CLEAN.replace("2025-01-03", written))[1][2][1] == cell


def test_a_tsv_cell_that_could_be_rows_needs_an_option(read):
    text = 'key\tnote\na\t"one\ntwo\tthree"\n'
    with pytest.raises(ds.SplitError, match='quotes="double"'):
        read(text, "data.tsv")
    assert read(text, "data.tsv", quotes="double")[1] == [["a", "one\ntwo\tthree"]]


def test_an_output_of_a_file_without_a_header_has_one(tmp_path):
    (tmp_path / "data.csv").write_text(BODY)
    data = ds.open_dataset(tmp_path / "data.csv", no_header=True)
    ds.KFold(2).plan(data).write(data, tmp_path / "out")
    (first,) = (tmp_path / "out/fold=0").iterdir()
    assert first.read_text().splitlines() == [",".join(row) for row in [NUMBERED, *ROWS[:4]]]
