import pytest

import dasksplit as ds


@pytest.fixture
def audit(tmp_path):
    def run(one, other, **options):
        for name, cells in (("a.csv", one), ("b.csv", other)):
            rows = (f"{cell},2025-01-0{at + 1}\n" for at, cell in enumerate(cells))
            (tmp_path / name).write_text("v,t\n" + "".join(rows))
        return ds.audit([ds.open_dataset(tmp_path / n) for n in ("a.csv", "b.csv")], **options)

    return run


def test_a_whole_number_with_a_point_is_that_number(audit):
    cells = ["7", "-10", "", "100"], ["7.0", "-10.00", "", "10.0"]
    assert audit(*cells).identical_rows == 3
    assert audit(*cells, groups="v").shared_groups == 2
    assert audit(*cells, groups=ds.linked("v", "t")).shared_values["v"] == 2
    assert audit(*cells, time="t", within="v").misordered_groups == 2


def test_codes_stay_distinct(audit):
    assert audit(["007", "1.10", "v1.0"], ["7", "1.1", "v1"], groups="v").ok
    assert audit(["250", "300.0"], ["400", "250.0"], groups="v").shared_groups == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["True", "False"], ["true", "false"]),
        (["0.5", "0.25"], ["0.50", "0.25"]),
        (["2025-01-01"], ["2025-01-01 00:00:00"]),
        (["2025-01-01T10:00:00"], ["2025-01-01 10:00:00"]),
    ],
)
def test_other_spellings_are_the_same_values(audit, one, other):
    assert audit(one, other).identical_rows == len(one)
    assert not audit(other, other[-1:]).warnings


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([n / 7 for n in range(1, 7)] * 2, [f"{n / 7:.6f}" for n in range(1, 7)] * 2),
        *(
            (
                [n / 13 * scale for n in range(1, 13)],
                [form % (n / 13 * scale) for n in range(1, 13)],
            )
            for form, scale in [("%.6e", 1), ("%.6g", 1e-5), ("%.6g", 1e7), ("%.0f", 100)]
        ),
        (["0 days 00:01:00", "1 days 00:00:00"], ["00:01:00", "1 day 00:00:00"]),
        (["2025-03-14", "2025-03-15"], ["14/03/2025", "15/03/2025"]),
    ],
)
def test_a_column_that_is_written_otherwise_cannot_clear_the_rows(audit, one, other):
    with pytest.raises(ds.SplitError, match=r"'v' is .* cannot be compared"):
        audit(one, other)
