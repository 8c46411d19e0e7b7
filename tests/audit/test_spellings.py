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
    report = audit(["250", "300.0"], ["400", "250.0"], groups="v")
    assert report.ok
    assert "final .0" in report.warnings[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["True", "False"], ["true", "false"]),
        (["0.5", "0.25"], ["0.50", "0.25"]),
        (["2025-01-01"], ["2025-01-01 00:00:00"]),
        (["2025-01-01T10:00:00"], ["2025-01-01 10:00:00"]),
    ],
)
def test_other_spellings_get_a_warning(audit, one, other):
    assert "'v' is written like" in audit(one, other).warnings[-1]
    assert not audit(other, other[-1:]).warnings
