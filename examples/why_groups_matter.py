"""Score one model with KFold and with GroupKFold, on data that has nothing to teach.

Each patient's visits resemble each other, and each patient's diagnosis is a coin toss. A model can
recognise a patient, but can say nothing of a new one. Needs the `ml` extra.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.naive_bayes import GaussianNB

from dasksplit import GroupKFold, KFold, cross_val_score

PATIENTS, VISITS, MEASUREMENTS = 200, 30, 300


def make_visits() -> dd.DataFrame:
    rng = np.random.default_rng(0)
    patient = np.arange(PATIENTS).repeat(VISITS)
    typical = rng.normal(size=(PATIENTS, MEASUREMENTS))
    visits = pd.DataFrame(typical[patient] + 0.3 * rng.normal(size=(len(patient), MEASUREMENTS)))
    visits = visits.add_prefix("x").assign(
        patient=patient, ill=rng.integers(2, size=PATIENTS)[patient]
    )
    return dd.from_pandas(visits, npartitions=4)


def main() -> None:
    df = make_visits()
    by_row = cross_val_score(
        GaussianNB(), df.drop(columns="patient"), "ill", cv=KFold(5, shuffle=True, random_state=0)
    )
    by_patient = cross_val_score(GaussianNB(), df, "ill", groups="patient", cv=GroupKFold(5))
    print(f"KFold accuracy:      {by_row.mean():.2f}  (it has met every test patient)")
    print(f"GroupKFold accuracy: {by_patient.mean():.2f}  (the truth: a coin toss)")


if __name__ == "__main__":
    main()
