"""The sets that the shipped weights and checkpoint are fitted and measured on."""

from dataclasses import replace
from pathlib import Path

from retrieval.eval.datasets import load_dataset
from retrieval.eval.datasets.model import Dataset

AGENT_SETS = (
    "agent-turns",
    "ikat",
    "madial",
    "realmem",
    "mtrag",
    "prefeval",
    "locomo-facts",
    "factconsolidation",
)
"""Raw turns and short facts, as an agent meets them."""
WRITTEN_SETS = ("coding-chats", "assistant-notes")
"""Model-written and model-labelled for this project. They are in written/."""
QUESTION_SETS = (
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
"""Questions about long chats and documents."""


def load_public(folder: Path, name: str, split: str = "test") -> Dataset:
    if name in WRITTEN_SETS:
        folder = Path(__file__).with_name("written")
    path = folder / ("original/scifact.zip" if name == "scifact" else name)
    return replace(load_dataset(path, split=split), name=name)
