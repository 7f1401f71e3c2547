import json
import os
import subprocess
import sys
import textwrap
import zlib
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
MODES = ("memory", "rrf", "dense", "lexical")
NOW = "2026-06-17T15:00:00"  # a Wednesday

UNRELATED = [
    f"{subject} {remark}."
    for subject in (
        "The neighbour's cat",
        "Our accountant",
        "The night train to Vienna",
        "A jazz trio from Lyon",
        "The school play",
        "My cousin's bakery",
        "The football club",
        "The quarterly newsletter",
        "An old pine tree",
        "The museum of ceramics",
    )
    for remark in (
        "was in the local paper",
        "seems more popular than ever",
        "came up at dinner",
        "has a long and odd history",
        "made everybody laugh",
    )
]


class WordEmbedder:
    """Sums a fixed random vector for each word. It knows nothing of meaning."""

    def __init__(self, dimensions=24, salt=""):
        self.dimensions, self.salt, self.embedded = dimensions, salt, []

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        seeds = [zlib.crc32((self.salt + word).encode()) for word in text.lower().split() or [""]]
        return sum(_random_vector(seed, self.dimensions) for seed in seeds)


@cache
def _random_vector(seed, dimensions):
    return np.random.default_rng(seed).normal(size=dimensions)


def ids(results):
    return [hit.id for hit in results]


def texts(results):
    return [hit.text for hit in results]


def write_lines(path, objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(one) + "\n" for one in objects), "utf-8")
    return path


def python_command(program, *arguments):
    """For a new process that can import this module."""
    preamble = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n"
    return [sys.executable, "-c", preamble + textwrap.dedent(program), *map(str, arguments)]


def run_python(program, *arguments, timeout=120, **environment):
    done = subprocess.run(
        python_command(program, *arguments),
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done
