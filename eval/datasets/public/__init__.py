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
NEED_SETS = ("memorycode", "vehicle", "laps", "memaware", "beads")
"""Rules, settings and notes that a turn needs without asking for them."""
_OWN = Path(__file__).parents[2] / "training" / "data"
_KEPT_ONE_IN = {"logs": 5, "pairs": 12}
KEPT_SETS = tuple(_KEPT_ONE_IN)
"""The project's own. Some of their scopes are kept from the embedder, for fitting what follows."""


def load_own(name: str, *, kept: bool) -> Dataset:
    dataset = load_dataset(_OWN / name)
    scopes = set((names := sorted(dataset.by_scope()))[:: _KEPT_ONE_IN[name]])
    return dataset.within(scopes if kept else set(names) - scopes)


def load_public(folder: Path, name: str, split: str = "test") -> Dataset:
    if name in KEPT_SETS:
        return load_own(name, kept=True)
    if name in WRITTEN_SETS:
        folder = Path(__file__).with_name("written")
    path = folder / ("original/scifact.zip" if name == "scifact" else name)
    return replace(load_dataset(path, split=split), name=name)
