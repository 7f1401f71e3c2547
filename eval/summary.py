"""From recorded answers to figures. The result is what `memsift eval --json` prints."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from statistics import fmean
from typing import Any

import numpy as np
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.metrics import compare, first_rank, interval, measure
from retrieval.eval.prompts import BUDGET, judge, means
from retrieval.eval.runner import Answer, Run

from rerank.policy import swap
from retrieval.rank.relevance import THRESHOLD

MARGINS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

Json = dict[str, Any]


def summarise(dataset: Dataset, runs: Sequence[Run], k: int, budget: int = BUDGET) -> Json:
    if not any(question.evidence for question in dataset.questions):
        raise ValueError(f"{dataset.name} has no question with evidence. {' '.join(dataset.notes)}")
    by_name = {one.configuration.name: one for one in runs}
    return {
        "dataset": dataset.name,
        "k": k,
        "budget": budget,
        "memories": len(dataset.memories),
        "questions": sum(bool(question.evidence) for question in dataset.questions),
        "unanswerable": sum(not question.evidence for question in dataset.questions),
        "notes": dataset.notes,
        "runs": [_run(one, by_name.get(one.configuration.baseline or ""), k) for one in runs],
    }


def _label(run: Run) -> str:
    """A run that fell back, even once, is never called reranked."""
    configuration = run.configuration
    if any(answer.rerank.status == "fallback" for answer in run.answers):
        return f"{configuration.mode} (fell back)"
    return configuration.name


def _run(run: Run, baseline: Run | None, k: int) -> Json:
    answers = _answerable(run)
    measured = _measured(answers, k)
    failures = [one.rerank.reason for one in run.answers if one.rerank.status == "fallback"]
    reranked = run.configuration.rerank is not None and not failures
    categories = defaultdict(list)
    for answer, figures in zip(answers, measured, strict=True):
        categories[answer.question.category].append(figures)
    p50, p95 = np.percentile([answer.milliseconds for answer in run.answers], [50, 95]).tolist()
    return {
        "name": _label(run),
        "mode": run.configuration.mode,
        "reranked": reranked,
        "fallback": {"questions": len(failures), "reason": failures[0]} if failures else None,
        "metrics": _means(measured),
        "hit_interval": interval([figures[f"hit@{k}"] for figures in measured])[1:],
        "latency_ms": {"p50": p50, "p95": p95},
        "categories": {
            name: {"questions": len(own), **_means(own)} for name, own in sorted(categories.items())
        },
        "comparison": _comparison(answers, measured, baseline, k) if baseline else None,
        "misses": _misses(answers, k),
        "threshold": _threshold(run.answers),
        "stale": _stale(answers),
        "context": means(judge(one.question, one.prompt, one.ranking) for one in run.answers),
        "margin_sweep": _sweep(run, answers, k) if reranked else None,
    }


def _answerable(run: Run) -> list[Answer]:
    return [answer for answer in run.answers if answer.question.evidence]


def _measured(answers: Sequence[Answer], k: int) -> list[dict[str, float]]:
    return [measure(answer.ranking, answer.question.evidence, k) for answer in answers]


def _means(measured: Sequence[dict[str, float]]) -> dict[str, float]:
    return {metric: fmean(figures[metric] for figures in measured) for metric in measured[0]}


def _asked(answer: Answer) -> Json:
    question = answer.question
    rank = first_rank(answer.ranking, question.evidence)
    return {"id": question.id, "scope": question.scope, "question": question.text, "rank": rank}


def _comparison(
    answers: Sequence[Answer], measured: Sequence[dict[str, float]], baseline: Run, k: int
) -> Json:
    before, hit = _measured(_answerable(baseline), k), f"hit@{k}"
    changes = (new[hit] - old[hit] for new, old in zip(measured, before, strict=True))
    hits = list(zip(answers, changes, strict=True))
    added = [_asked(answer) for answer, change in hits if change > 0]
    lost = [_asked(answer) for answer, change in hits if change < 0]
    return {
        "baseline": _label(baseline),
        "added": added,
        "lost": lost,
        "net": len(added) - len(lost),
        "differences": {name: compare(before, measured, name)["gain"] for name in measured[0]},
    }


def _misses(answers: Sequence[Answer], k: int) -> Json:
    asked = [_asked(answer) for answer in answers]
    return {
        "outside_pool": [one for one in asked if one["rank"] is None],
        "ranked_low": [one for one in asked if one["rank"] is not None and one["rank"] > k],
    }


def _threshold(answers: Sequence[Answer]) -> Json | None:
    """Where some questions have no answer: how well the relevance threshold tells them apart.

    `kept` counts the answerable questions that keep any hit, and `answer_kept` those that keep a
    right one.
    """
    kept, answer_kept, rejected = [], [], []
    for answer in (one for one in answers if one.relevance is not None):
        passing = {name for name, value in (answer.relevance or {}).items() if value >= THRESHOLD}
        if answer.question.evidence:
            kept.append(bool(passing))
            answer_kept.append(not passing.isdisjoint(answer.question.evidence))
        else:
            rejected.append(not passing)
    if not rejected:
        return None
    shares = {"kept": kept, "answer_kept": answer_kept, "rejected": rejected}
    return {"at": THRESHOLD} | {name: fmean(own) for name, own in shares.items()}


def _stale(answers: Sequence[Answer]) -> Json | None:
    """Where a fact has changed: how often the new one ranks above all that it replaced."""
    above = [
        (first_rank(one.ranking, one.question.evidence) or inf)
        < (first_rank(one.ranking, one.question.stale) or inf)
        for one in answers
        if one.question.stale
    ]
    return {"questions": len(above), "evidence_first": fmean(above)} if above else None


def _sweep(run: Run, answers: Sequence[Answer], k: int) -> list[Json] | None:
    """What other margins would have done with the same scores, against the first stage."""
    settings = run.configuration.rerank
    if settings is None or settings.reorder:
        return None
    rows = []
    for margin in sorted({*MARGINS, settings.merge_margin}):
        changes = []
        for answer in answers:
            right = [name in answer.question.evidence for name in answer.pool]
            scores = list(answer.rerank.scores.values())
            if scores:
                top = swap(scores, k, margin, settings.max_replacements)
                changes.append(any(right[at] for at in top) - any(right[:k]))
        added, lost = changes.count(1), changes.count(-1)
        rows.append({"margin": margin, "added": added, "lost": lost, "net": added - lost})
    return rows
