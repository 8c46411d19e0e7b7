"""Written Parquet uses a dictionary where values repeat, and only there."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit._storage.sinks import ParquetSink


def test_only_columns_that_repeat_get_a_dictionary(tmp_path):
    rng, rows = np.random.default_rng(0), 20_000
    table = pa.table(
        {
            "hour": rng.integers(0, 24, rows, np.int8),
            "late": pa.array(rng.integers(0, 5, rows) / 2, mask=np.arange(rows) < 5000),
            "item": rng.choice(rng.integers(0, 2**63, 1000), rows),
            "noise": rng.random(rows),
        }
    )
    ParquetSink().write(table, tmp_path / "part.parquet")
    group = pq.read_metadata(tmp_path / "part.parquet").row_group(0)
    assert [group.column(at).has_dictionary_page for at in range(4)] == [True, True, True, False]
