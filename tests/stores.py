"""Helpers for tests of the store: little corpora, real processes, and what a store holds."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from features import Workspace

WORDS = "the a cat dog sees likes near old small house key table runs and of with".split()  # noqa: SIM905

SUBJECTS = ["cat", "dog", "man", "book", "key", "house", "car", "girl", "boy", "tree"]


def write_text(path, sentences=40, words=(3, 9), seed=0):
    draw = random.Random(seed)
    lines = [
        " ".join([*draw.choices(WORDS, k=draw.randint(*words)), str(n)]) for n in range(sentences)
    ]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_pairs(path, sentences=120, attractors=lambda number: number % 3):
    """Agreement examples in Goldberg's format."""
    lines = []
    for number in range(sentences):
        right, wrong, ending = [("is", "are", ""), ("are", "is", "s")][number % 2]
        words = f"the {SUBJECTS[number % 10]}{ending} of {number} " + "{} here ."
        row = [attractors(number), words.format(right), words.format("***mask***"), right, wrong]
        lines.append("\t".join(map(str, row)))
    path.write_text("\n".join(lines) + "\n")
    return path


def shards(home):
    return sorted(Path(home).glob("store/vectors/*/[lo]*/[!.]*.parquet"))


def contents(home):
    """Every stored vector, by where it belongs."""
    rows = Workspace(home).sql("""
        select feature_set, corpus, layer, sentence_id, example_id, word_id, part, head, position,
            vector
        from activations order by all""")
    return rows.drop("vector"), rows["vector"].explode(empty_as_null=False).to_numpy()


def assert_same_store(home, other):
    (places, values), (other_places, other_values) = contents(home), contents(other)
    assert places.height and places.equals(other_places)
    np.testing.assert_allclose(values, other_values, atol=1e-5)


def start(home, *arguments, prelude="", **environment):
    """`probe` as a process of its own. `prelude` is Python to run in it first."""
    program = f"import gc; gc.set_threshold(100_000)\n{prelude}\nimport cli\ncli.main()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env={**os.environ, "PROBE_HOME": str(home), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    return out, err


def wait_for(condition, process=None, every=0.005):
    deadline = time.monotonic() + 200
    while not condition():
        assert process is None or process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(every)
