"""Conditions on an evaluation that fail a user's CI."""

from collections.abc import Mapping, Sequence

from retrieval.eval.summary import Json
from retrieval.eval.tables import verdict

from retrieval.core.validation import suggest


def parse_floors(specs: Sequence[str], k: int) -> dict[str, float]:
    """From texts such as "hit@10=0.85"."""
    known = ["hit@1", "hit@5", f"hit@{k}", f"recall@{k}", "mrr", f"ndcg@{k}", "hit_in_pool"]
    floors = {}
    for spec in specs:
        metric, _, value = map(str.strip, spec.lower().partition("="))
        if metric not in known:
            raise ValueError(f"There is no metric {metric!r}. {suggest(metric, known)}")
        try:
            floors[metric] = float(value)
        except ValueError:
            floors[metric] = -1
        if not 0 <= floors[metric] <= 1:
            raise ValueError(f"{spec!r} must give a floor from 0 to 1, as in {metric}=0.8.")
    return floors


def failures(summary: Json, floors: Mapping[str, float], *, not_worse: bool) -> list[str]:
    """Why the last configuration fails. Under any gate, so does a reranker that fell back."""
    run, hit = summary["runs"][-1], f"hit@{summary['k']}"
    found = [
        f"{metric} is {run['metrics'][metric]:.3f}, under {floor:g}"
        for metric, floor in floors.items()
        if run["metrics"][metric] < floor
    ]
    against = run["comparison"]
    if not_worse and against and verdict(against["differences"][hit]) == "worse":
        found.append(f"{hit} is significantly worse than that of {against['baseline']}")
    if (floors or not_worse) and run["fallback"]:
        found.append("the reranker did not run")
    return [f"{summary['dataset']}, {run['name']}: {reason}." for reason in found]
