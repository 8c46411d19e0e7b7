"""Write the small `corpus.jsonl` and `benchmark.jsonl` that the docs on text use.

The words are made up. A fifth of the pages are near copies, and twenty quote a benchmark question.
"""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
syllables = [consonant + vowel for consonant in "bdklmnprst" for vowel in "aeiou"]
vocabulary = np.array([first + second for first in syllables for second in syllables])


def words(count: int) -> list[str]:
    return rng.choice(vocabulary, count).tolist()


pages = [words(rng.integers(80, 200)) for _ in range(800)]
questions = [words(20) for _ in range(50)]
for page, question in zip(pages, questions[:20], strict=False):
    page[30:30] = question
pages += [[*page[:-2], "\n", *words(2)] for page in pages[-200:]]

corpus = pd.DataFrame({"body": map(" ".join, pages), "author": rng.integers(0, 5_000, len(pages))})
corpus.rename_axis("id").reset_index().to_json("corpus.jsonl", orient="records", lines=True)
benchmark = pd.DataFrame({"question": [" ".join(each).capitalize() + "?" for each in questions]})
benchmark.to_json("benchmark.jsonl", orient="records", lines=True)
