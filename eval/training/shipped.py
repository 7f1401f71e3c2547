"""Train the shipped reranker. checkpoints/README.md describes the recipe.

python -m retrieval.eval.training.shipped DATASETS WORK
"""

import json
from dataclasses import asdict
from pathlib import Path

import click
from retrieval.eval.datasets.model import Dataset, Question
from retrieval.eval.datasets.public import load_public
from retrieval.eval.fitting.examples import assign_folds
from retrieval.eval.training.chats import make_chats
from retrieval.eval.training.pools import HELD_OUT_FOLDS, RERANKED_MODES, hold_out, mine, pools_of
from retrieval.eval.workbench import Workbench

from rerank.recipe import Recipe
from rerank.training.loop import Schedule
from rerank.training.pools import LabelledPool
from rerank.training.trainer import Plan, teach, train

_SEED = 0
_PLAN = Plan(
    base="cross-encoder/ms-marco-TinyBERT-L2-v2",
    teacher="cross-encoder/ms-marco-MiniLM-L6-v2",
    schedule=Schedule(epochs=2, learning_rate=2e-4, seed=_SEED),
)
# Only sets under the MIT or Apache licence.
_CHATS, _NOTES = ("longmemeval", "memora"), ("lifebench-en",)
_WRITTEN_QUESTIONS, _HELD_OUT_QUESTIONS = 12_000, 640


def _scopes(dataset: Dataset, *, held_out: bool) -> Dataset:
    asked = [(dataset.name, question) for question in dataset.questions if question.evidence]
    folds = zip(asked, assign_folds(asked, HELD_OUT_FOLDS, _SEED), strict=True)
    return dataset.within({one.scope for (_, one), fold in folds if (fold == 0) == held_out})


def chat_pools(sources: list[Dataset], work: Path, *, held_out: bool) -> list[LabelledPool]:
    """Recast from the training scopes or the held-out ones, so that neither reads the other."""
    saved = work / ("held-out-chats.json" if held_out else "chats.json")
    if not saved.exists():
        own = [_scopes(source, held_out=held_out) for source in sources]
        made = make_chats(own, _HELD_OUT_QUESTIONS if held_out else _WRITTEN_QUESTIONS, _SEED)
        saved.write_text(json.dumps(asdict(made), default=str))
    content = json.loads(saved.read_text())
    chats = Dataset(
        content["name"], content["memories"], [Question(**one) for one in content["questions"]]
    )
    # No other held-out set has named speakers, which RRF overlooks. But written questions share
    # words with their turns, and would make the blend for mode="memory" too bold.
    return pools_of(
        mine(Workbench(chats, work / "vectors.db"), ["rrf"] if held_out else RERANKED_MODES)
    )


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    """Writes WORK/checkpoint. WORK also keeps the vectors and the written questions."""
    work.mkdir(parents=True, exist_ok=True)
    labelled = [load_public(datasets, name) for name in (*_CHATS, *_NOTES)]
    mined = [
        one
        for data in labelled
        for one in mine(Workbench(data, work / "vectors.db"), RERANKED_MODES)
    ]
    training, held_out = map(pools_of, hold_out(mined, _SEED))
    written = chat_pools(labelled[: len(_CHATS)], work, held_out=False)
    held_out += chat_pools(labelled[: len(_CHATS)], work, held_out=True)
    taught = teach(
        str(_PLAN.teacher), [one for one in written if one.mode == "memory"], Recipe(_PLAN.text)
    )
    meta = train([*training, *written], held_out, work / "checkpoint", _PLAN, taught)
    click.echo(json.dumps(meta, indent=2))


if __name__ == "__main__":
    main()
