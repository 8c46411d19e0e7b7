"""Write the small `places.parquet` that the docs' examples of labels, cells and pairs split."""

import numpy as np
import pandas as pd

ROWS = 6_000

rng = np.random.default_rng(0)
chances = {"fox": 0.4, "deer": 0.2, "lynx": 0.01}
seen = pd.DataFrame({name: (rng.random(ROWS) < p).astype(int) for name, p in chances.items()})
seen.assign(
    animals=[list(seen.columns[row]) for row in seen.to_numpy(bool)],
    camera=rng.integers(300, size=ROWS),
    lat=rng.uniform(45, 50, ROWS),
    lon=rng.uniform(5, 15, ROWS),
).to_parquet("places.parquet")
