"""Write runs and judgements in TREC's formats, for trec_eval, ranx and the like."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from retrieval.eval.datasets.model import Question
from retrieval.eval.runner import Run
from retrieval.eval.summary import Json


def write_trec(folder: Path, summary: Json, runs: Sequence[Run]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    questions = [answer.question for answer in runs[0].answers]
    judgements = (
        f"{_query(question)} 0 {_token(name)} {gain:g}\n"
        for question in questions
        for name, gain in question.evidence.items()
    )
    (folder / f"{summary['dataset']}.qrels").write_text("".join(judgements), "utf-8")
    for number, (run, figures) in enumerate(zip(runs, summary["runs"], strict=True), 1):
        tag = re.sub(r"[^\w+=.-]+", "_", figures["name"])[:100]
        # These tools sort by score, and after a swap the first stage's no longer descends.
        lines = (
            f"{_query(answer.question)} Q0 {_token(name)} {rank} {1 / rank:.8f} {tag}\n"
            for answer in run.answers
            for rank, name in enumerate(answer.ranking, 1)
        )
        (folder / f"{summary['dataset']}.{number}.{tag}.run").write_text("".join(lines), "utf-8")


def _query(question: Question) -> str:
    return f"{_token(question.scope)}/{_token(question.id)}"


def _token(name: str) -> str:
    return quote(name, safe=":#")
