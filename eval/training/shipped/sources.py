"""The data that the shipped models learn from, and the part of it that is held out."""

from dataclasses import replace
from pathlib import Path

from retrieval.eval.datasets import load_dataset
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.datasets.public import KEPT_SETS, load_own, load_public

EXAMPLES = Path(__file__).with_name("examples")

HELD_OUT_SCOPES = {
    "ikat": ("2024",),
    "realmem": ("Kenta_Tanaka", "Oliver_Smith"),
    "mtrag": ("ibmcloud",),
    "madial": (),
    "memora": ("content_writer", "financial_analyst", "software_engineer"),
    "lifebench-en": ("lumingqiang",),
}
"""The public sets that are trained on, with how the names of their held-out scopes begin.

All are under the MIT or Apache licence. One person's scopes share facts, so they stay together.
"""


def public_part(datasets: Path, name: str, *, held_out: bool) -> Dataset:
    """A set that is not trained on is held out whole."""
    dataset, beginnings = load_public(datasets, name), HELD_OUT_SCOPES.get(name, ("",))
    scopes = {one for one in dataset.by_scope() if one.startswith(beginnings) == held_out}
    return dataset.within(scopes)


def embedder_sets() -> list[Dataset]:
    """All that the shipped embedder and its heads learn from. It is the project's own text."""
    examples = sorted(path for path in EXAMPLES.iterdir() if path.is_dir())
    return [*(load_own(name, kept=False) for name in KEPT_SETS), *map(load_dataset, examples)]


def example_parts(*, held_out: bool) -> list[Dataset]:
    """The last scope of each set of examples is held out."""
    parts = []
    for folder in sorted(path for path in EXAMPLES.iterdir() if path.is_dir()):
        dataset = replace(load_dataset(folder), name=folder.name)
        *rest, last = dataset.by_scope()
        parts.append(dataset.within([last] if held_out else rest))
    return parts
