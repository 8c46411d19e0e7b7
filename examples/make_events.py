"""Write the small `events/` folder and `events.csv` that the docs' examples split."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

ROWS = 20_000

rng = np.random.default_rng(0)
label = (rng.random(ROWS) < 0.2).astype(int)
events = pd.DataFrame(
    {
        "user_id": rng.zipf(1.1, ROWS) % 2_000,
        "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 180 * 24, ROWS), "h"),
        "label": label,
        "amount": label * rng.lognormal(size=ROWS),
        "x0": rng.normal(size=ROWS) + label,
        "x1": rng.normal(size=ROWS) - label,
        "item_id": rng.zipf(1.2, ROWS) % 500,
    }
)
dd.from_pandas(events, npartitions=4).to_parquet("events", write_index=False)
events.to_csv("events.csv", index=False)
