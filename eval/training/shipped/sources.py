"""The data that the shipped models learn from, and the part of it that is held out."""

from collections.abc import Iterator
from pathlib import Path

from retrieval.eval.datasets import load_dataset
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.datasets.public import KEPT_SETS, WRITTEN_SETS, load_own, load_public

EXAMPLES = Path(__file__).with_name("examples")

# By set, how the names of its held-out scopes begin. One person's scopes stay together, since they
# share facts. Whatever is trained on is under the MIT or Apache licence.
_HELD_OUT = {
    "ikat": ("2024",),
    "realmem": ("Kenta_Tanaka", "Oliver_Smith"),
    "mtrag": ("ibmcloud",),
    "memora": ("content_writer", "financial_analyst", "software_engineer"),
    "lifebench-en": ("lumingqiang",),
    "madial": (),
    **dict.fromkeys((*WRITTEN_SETS, "agent-turns", "prefeval"), ("",)),
}


def embedder_sets() -> list[Dataset]:
    """All that the shipped embedder and its heads learn from. It is the project's own text."""
    examples = sorted(path for path in EXAMPLES.iterdir() if path.is_dir())
    return [*(load_own(name, kept=False) for name in KEPT_SETS), *map(load_dataset, examples)]


def unseen_sets(datasets: Path, *, held_out: bool) -> Iterator[Dataset]:
    """What the embedder never saw. Of a set that is not listed above, half is held out."""
    for name in (*_HELD_OUT, *KEPT_SETS, "memorycode", "vehicle"):
        scopes = sorted((dataset := load_public(datasets, name)).by_scope())
        held = {one for one in scopes if one.startswith(_HELD_OUT.get(name, ()))}
        held = held if name in _HELD_OUT else set(scopes[::2])
        yield dataset.within(held if held_out else set(scopes) - held)
