"""What one vector of the default embedder says of its text, by a logistic regression each.

| head | of | says that it |
| --- | --- | --- |
| fact | a passage | tells something that is worth remembering |
| news | a passage | announces a change |
| sentence | the signs of a sentence | tells something that is worth remembering |
| need | a turn | needs a memory |
| past | a turn | asks about how things were before a change |
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from retrieval.core.arrays import Array

FILE = Path(__file__).with_name("heads.json")


def head(name: str, vectors: Array) -> Array:
    """Log odds. Unlike a matrix product, this gives equal vectors equal results."""
    weights = _heads()[name]
    logits: Array = np.vecdot(vectors, weights[:-1]) + weights[-1]
    return logits


@cache
def _heads() -> dict[str, Array]:
    return {name: np.array(own, np.float32) for name, own in json.loads(FILE.read_bytes()).items()}
