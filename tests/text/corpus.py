"""Made-up texts, and the plain definitions that the tests compare with."""

import re
import unicodedata

import numpy as np
import pandas as pd


def words(rng, count):
    return [f"w{number}" for number in rng.integers(0, 10**6, count)]


def make_corpus(originals=60, seed=0):
    """Each original has an exact copy, a near copy, both or neither. `origin` tells which."""
    rng, rows = np.random.default_rng(seed), []
    for origin in range(originals):
        text = words(rng, 100)
        rows.append((origin, " ".join(text)))
        rows += [(origin, "\n".join(text).upper())] * (origin % 2)
        rows += [(origin, ", ".join([*text[:-1], "changed"]))] * (origin % 3 == 0)
    frame = pd.DataFrame(rows, columns=["origin", "body"]).sample(frac=1, random_state=seed)
    return frame.reset_index(drop=True).assign(row=range(len(rows)))


def normalized(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def shingles(text, length=5):
    found = re.findall(r"[^\W_]+", normalized(text))
    return {tuple(found[at : at + length]) for at in range(max(len(found) - length + 1, 1))}


def jaccard(one, other):
    a, b = shingles(one), shingles(other)
    return len(a & b) / len(a | b)


def is_whole(frame, column="fold"):
    return frame.groupby("origin")[column].nunique().max() == 1
