"""Read a labelled data set in any supported layout, told by its content."""

import zipfile
from collections import Counter
from pathlib import Path

from retrieval.eval.datasets.beir import read_beir
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.datasets.native import read_folder
from retrieval.eval.datasets.published import read_published

DEMO = Path(__file__).parent / "demo"


def load_dataset(path: Path, *, split: str = "test", scope: str = "default") -> Dataset:
    """`split` picks BEIR's judgements. `scope` is for memories and questions that name none."""
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    if (path / "corpus.jsonl").exists() or path.suffix == ".zip" or zipfile.is_zipfile(path):
        dataset = read_beir(path, split, scope)
    else:
        dataset = read_folder(path, scope) if path.is_dir() else read_published(path)
    names = Counter((memory["scope"], memory["id"]) for memory in dataset.memories)
    if len(names) < len(dataset.memories):
        (own_scope, name), _ = names.most_common(1)[0]
        raise ValueError(f"{path} has more than one memory {name!r} in scope {own_scope!r}.")
    return dataset.with_known_evidence(names)
