"""Near copies in a corpus: planning against rensa, and accuracy against exact similarity."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import coo_array, csgraph

import dasksplit
from benchmarks.peers import greedy_loop

THRESHOLD = 0.8
KEY = dasksplit.text("body", similarity=THRESHOLD)


def make_corpus(root: Path, documents: int, originals: int, files: int) -> Path:
    """Write texts of 50 to 400 words. Each copy has up to 12% of its original's words replaced."""
    folder = root / f"corpus-{documents}-{originals}-{files}"
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    vocabulary = pa.array(["".join(rng.choice(letters, n)) for n in rng.integers(2, 10, 50_000)])
    frequencies = (1 / np.arange(1, len(vocabulary) + 1)).cumsum()
    own, copies = originals // files, (documents - originals) // files

    def draw(rng: np.random.Generator, count: int) -> np.ndarray:
        return frequencies.searchsorted(rng.random(count) * frequencies[-1])

    def first_texts(number: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.random.default_rng([1, number]).integers(50, 401, count)
        return lengths, draw(np.random.default_rng([2, number]), lengths.sum())

    def write_file(number: int) -> None:
        # The copies are of texts in the next file.
        rng, other = np.random.default_rng([3, number]), (number + 1) % files
        (lengths, words), (more, copied) = first_texts(number, own), first_texts(other, copies)
        changed = rng.random(len(copied)) < (0.12 * rng.random(copies) ** 2).repeat(more)
        copied[changed] = draw(rng, changed.sum())
        ends = np.concatenate([[0], lengths, more]).cumsum()
        texts = pa.ListArray.from_arrays(ends, vocabulary.take(np.concatenate([words, copied])))
        origin = np.concatenate([number * own + np.arange(own), other * own + np.arange(copies)])
        table = pa.table({"origin": origin, "body": pc.binary_join(texts, " ")})
        pq.write_table(table, unfinished / f"part-{number:05d}.parquet")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_file, range(files)))
    return unfinished.rename(folder)


def shingles(text: str) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [" ".join(words[at : at + 5]) for at in range(len(words) - 4)]


def plan(data: Path, out: Path) -> None:
    dasksplit.GroupKFold(5).plan(data, groups=KEY).save(out)


def rensa_plan(data: Path, out: Path) -> None:
    """Find verified candidates with rensa's LSH, and deal their components to five folds."""
    from rensa import RMinHash, RMinHashLSH

    index, sketches, pairs = RMinHashLSH(THRESHOLD, 128, 16), [], []
    for file in sorted(data.iterdir()):
        for text in pq.read_table(file, columns=["body"])["body"].to_pylist():
            sketch, number = RMinHash(128, 0), len(sketches)
            sketch.update(shingles(text))
            near = (at for at in index.query(sketch) if sketch.jaccard(sketches[at]) >= THRESHOLD)
            pairs += [(at, number) for at in near]
            index.insert(number, sketch)
            sketches.append(sketch)
    ends = np.array(pairs, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs), bool), tuple(ends)), (len(sketches),) * 2)
    groups = csgraph.connected_components(graph, directed=False)[1]
    greedy_loop(np.bincount(groups))
    np.save(out.with_suffix(".npy"), groups)


def check_plan(data: Path, out: Path) -> str:
    """Report the accuracy of a saved plan's groups, or of the groups that rensa found."""
    rows = pq.read_table(sorted(data.iterdir())).to_pandas()
    if out.exists():
        groups = dasksplit.LeaveOneGroupOut().plan(rows, groups=KEY).assign(rows)["fold"]
    else:
        groups = np.load(out.with_suffix(".npy"))
    rows["group"] = groups
    pairs = rows[rows.duplicated("origin", keep=False)].sort_values("origin")
    first, second = pairs[::2], pairs[1::2]
    sets = (
        (set(shingles(a)), set(shingles(b))) for a, b in zip(first.body, second.body, strict=True)
    )
    similarity = np.array([len(a & b) / len(a | b) for a, b in sets])
    joined = first.group.to_numpy() == second.group.to_numpy()
    above, below = joined[similarity >= THRESHOLD], joined[similarity <= THRESHOLD - 0.25]
    unrelated = (rows.groupby("group").origin.nunique() - 1).sum()
    return (
        f"joined {above.sum():,} of {len(above):,} pairs above, {below.sum():,} of "
        f"{len(below):,} far below, and {unrelated:,} unrelated"
    )
