"""A summary as tables of text cells, for the terminal and for the HTML report."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from retrieval.eval.summary import Json

SIGNED_INTERVAL = "{mean:+.3f} [{low:+.3f}, {high:+.3f}]"
_HEADINGS = {"mrr": "MRR", "mean_rank": "mean rank", "hit_in_pool": "in pool"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The first so many are aligned left; the rest are figures."""


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def heading(metric: str) -> str:
    return _HEADINGS.get(metric, metric.replace("ndcg", "nDCG"))


def title(summary: Json) -> str:
    return "{dataset}: {questions:,} questions, {memories:,} memories".format(**summary)


def overview(summary: Json) -> Table:
    metrics = list(summary["runs"][0]["metrics"])
    rows = []
    for run in summary["runs"]:
        figures = [f"{run['metrics'][m]:.{1 if m == 'mean_rank' else 3}f}" for m in metrics]
        change = ["", "", "", ""]
        if against := run["comparison"]:
            counts = (str(len(against["added"])), str(len(against["lost"])))
            change = [against["baseline"], *counts, f"{against['net']:+}"]
        rows.append([run["name"], *figures, *change, f"{run['latency_ms']['p50']:.1f}"])
    header = ["", *map(heading, metrics), "against", "added", "lost", "net", "p50 ms"]
    return Table(title(summary), header, rows)


def differences(summary: Json) -> Table:
    k = summary["k"]
    metrics = list(dict.fromkeys([f"hit@{k}", "hit@1", f"recall@{k}"]))
    rows = []
    for run in summary["runs"]:
        if against := run["comparison"]:
            found = [against["differences"][metric] for metric in metrics]
            cells = [SIGNED_INTERVAL.format(**one) for one in found]
            rows.append([run["name"], against["baseline"], verdict(found[0]), *cells])
    header = ["", "against", f"hit@{k} is", *metrics]
    return Table("Paired differences, with 95% intervals", header, rows, 3)


def prompts(title: str, figures: Mapping[str, Json]) -> Table:
    """A row for each name's figures."""
    rows = [
        [name]
        + [
            "" if value is None else f"{value:,.{0 if key == 'size' else 3}f}"
            for key, value in own.items()
        ]
        for name, own in figures.items()
    ]
    return Table(title, ["", *next(iter(figures.values()))], rows)


def main_tables(summary: Json) -> list[Table]:
    """Those after the overview that are always shown."""
    figures = {run["name"]: run["context"] for run in summary["runs"]}
    tables = [
        differences(summary),
        prompts(f"Prompts, at a budget of {summary['budget']:,}", figures),
    ]
    return [one for one in tables if one.rows]


def verdict(difference: Json) -> str:
    if difference["low"] > 0:
        return "better"
    return "worse" if difference["high"] < 0 else "not clearly different"


def gain_cells(metric: str, before: float, after: float, gain: Json) -> list[str]:
    cells = [f"{before:.3f}", f"{after:.3f}", SIGNED_INTERVAL.format(**gain)]
    return [heading(metric), verdict(gain), *cells]


def details(summary: Json) -> list[Table]:
    runs, hit = summary["runs"], f"hit@{summary['k']}"
    names = [run["name"] for run in runs]
    categories = [
        [name or "(none)", str(own["questions"])]
        + [f"{r['categories'][name][hit]:.3f}" for r in runs]
        for name, own in runs[0]["categories"].items()
    ]
    misses = [
        [run["name"], *(str(len(listed)) for listed in run["misses"].values())] for run in runs
    ]
    tables = [
        Table(f"{hit} by category", ["", "questions", *names], categories),
        Table("Misses", ["", "outside the pool", "ranked low"], misses),
    ]
    for run in runs:
        if sweep := run["margin_sweep"]:
            rows = [
                [f"{r['margin']:g}", str(r["added"]), str(r["lost"]), f"{r['net']:+}"]
                for r in sweep
            ]
            tables.append(
                Table(f"{run['name']} at other margins", ["margin", "added", "lost", "net"], rows)
            )
    return tables


def questions(run: Json, *, misses: bool) -> Table:
    """The questions that a run added and lost, or those that it missed."""
    name, groups = "missed", run["misses"]
    if not misses:
        name, groups = "added and lost", {one: run["comparison"][one] for one in ("added", "lost")}
    rows = [
        [kind.replace("_", " "), one["id"], one["question"], str(one["rank"] or "")]
        for kind, listed in groups.items()
        for one in listed
    ]
    return Table(f"{run['name']}: questions {name}", ["", "id", "question", "rank"], rows, 3)


def remarks(summary: Json) -> list[str]:
    lines = list(summary["notes"])
    for run in summary["runs"]:
        if failed := run["fallback"]:
            lines.append(f"{run['name']}, on {failed['questions']} question(s): {failed['reason']}")
        if run["mode"] == "memory" and not run["reranked"]:
            lines += (f"{run['name']}: {line}" for line in _agent_remarks(run, summary))
    return lines


def _agent_remarks(run: Json, summary: Json) -> Iterator[str]:
    without = f"of the {summary['unanswerable']} without evidence"
    if threshold := run["threshold"]:
        yield (
            f"min_relevance={threshold['at']} keeps the answer for {threshold['answer_kept']:.0%} "
            f"of the questions, and rejects {threshold['rejected']:.0%} {without}."
        )
    if stale := run["stale"]:
        yield (
            f"a changed fact ranks above the one that it replaced for "
            f"{stale['evidence_first']:.0%} of {stale['questions']} questions."
        )
