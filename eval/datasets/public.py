"""The public sets that the shipped weights and checkpoint are fitted and measured on."""

from dataclasses import replace
from pathlib import Path

from retrieval.eval.datasets import load_dataset
from retrieval.eval.datasets.model import Dataset

PUBLIC = (
    "locomo",
    "realtalk",
    "beam",
    "longmemeval",
    "memora",
    "lifebench-en",
    "lifebench-zh",
    "hotpotqa",
    "scifact",
)


def load_public(folder: Path, name: str, split: str = "test") -> Dataset:
    path = folder / ("original/scifact.zip" if name == "scifact" else name)
    return replace(load_dataset(path, split=split), name=name)
