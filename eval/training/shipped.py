"""Train the shipped reranker. checkpoints/README.md describes the recipe.

python -m retrieval.eval.training.shipped DATASETS WORK
"""

import json
from dataclasses import asdict
from pathlib import Path

import click
from retrieval.eval.datasets import Dataset, Question
from retrieval.eval.datasets.public import load_public
from retrieval.eval.fitting.examples import assign_folds
from retrieval.eval.training.chats import make_chats
from retrieval.eval.training.mining import HELD_OUT_FOLDS, RERANKED_MODES, hold_out, mine, pools_of
from retrieval.eval.workbench import Workbench

from rerank.recipe import Recipe
from rerank.training.loop import Schedule
from rerank.training.trainer import Plan, teach, train

_SEED = 0
_PLAN = Plan(
    base="cross-encoder/ms-marco-TinyBERT-L2-v2",
    teacher="cross-encoder/ms-marco-MiniLM-L6-v2",
    schedule=Schedule(epochs=2, learning_rate=2e-4, seed=_SEED),
)
# Only sets under the MIT or Apache licence.
_CHATS, _NOTES = ("longmemeval", "memora"), ("lifebench-en",)
_WRITTEN_QUESTIONS = 12_000


def _training_scopes(dataset: Dataset) -> Dataset:
    """So that no held-out scope is read, even as a recast chat."""
    asked = [(dataset.name, question) for question in dataset.questions if question.evidence]
    folds = assign_folds(asked, HELD_OUT_FOLDS, _SEED)
    return dataset.within({one.scope for (_, one), fold in zip(asked, folds, strict=True) if fold})


def _chats(sources: list[Dataset], saved: Path) -> Dataset:
    if not saved.exists():
        made = make_chats(list(map(_training_scopes, sources)), _WRITTEN_QUESTIONS, _SEED)
        saved.write_text(json.dumps(asdict(made)))
    content = json.loads(saved.read_text())
    return Dataset(
        content["name"], content["memories"], [Question(**one) for one in content["questions"]]
    )


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    """Writes WORK/checkpoint. WORK also keeps the vectors and the written questions."""
    work.mkdir(parents=True, exist_ok=True)
    labelled = [load_public(datasets, name) for name in (*_CHATS, *_NOTES)]
    chats = _chats(labelled[: len(_CHATS)], work / "chats.json")
    mined = [
        one
        for data in labelled
        for one in mine(Workbench(data, work / "vectors.db"), RERANKED_MODES)
    ]
    training, held_out = map(pools_of, hold_out(mined, _SEED))
    # Written questions share words with their turns, so a blend chosen on them would be too bold.
    written = pools_of(mine(Workbench(chats, work / "vectors.db"), RERANKED_MODES))
    taught = teach(
        str(_PLAN.teacher), [one for one in written if one.mode == "memory"], Recipe(_PLAN.text)
    )
    meta = train([*training, *written], held_out, work / "checkpoint", _PLAN, taught)
    click.echo(json.dumps(meta, indent=2))


if __name__ == "__main__":
    main()
