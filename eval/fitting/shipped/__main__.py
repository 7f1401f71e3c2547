"""Fit the shipped weights, and print every first-stage figure of eval/README.md.

python -m retrieval.eval.fitting.shipped DATASETS --cache vectors.db [--write]
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import click
from retrieval.eval.datasets.public import (
    AGENT_SETS,
    KEPT_SETS,
    NEED_SETS,
    QUESTION_SETS,
    WRITTEN_SETS,
    load_public,
)
from retrieval.eval.datasets.public.generated import generate
from retrieval.eval.fitting.calibration import separation
from retrieval.eval.fitting.shipped.study import (
    DROPPED,
    FOREIGN,
    ONLY_TUNED,
    PLAIN_MODES,
    SMALL_SETS,
    Figures,
    Study,
    family,
)
from retrieval.eval.metrics import compare
from retrieval.eval.tables import SIGNED_INTERVAL, markdown

from retrieval.embed.base import DEFAULT_MODEL
from retrieval.rank.relevance import THRESHOLD
from retrieval.rank.weights import SHIPPED, Weights

_AGENTS = ("chat-logs", *AGENT_SETS, *WRITTEN_SETS, *NEED_SETS)
_SETS = (*_AGENTS, *QUESTION_SETS)
_GENERATED = "generated-test"
_CHANGES = ("replaces", "replaced")
_THRESHOLDS = (0.1, THRESHOLD, 0.5)

_LeftOut = Mapping[str, Weights]
"""By family, the weights that were fitted without it."""


def _mean(figures: Sequence[Mapping[str, float]], metric: str) -> float:
    return fmean(one[metric] for one in figures)


def _cell(figures: Sequence[Mapping[str, float]], *metrics: str) -> str:
    return " / ".join(f"{_mean(figures, metric):.3f}" for metric in metrics)


def _left_out(study: Study, left_out: _LeftOut, sets: Sequence[str]) -> str:
    rows = []
    for name in sets:
        found = [study.figures(one, left_out[family(name)].signals) for one in study.of(name)]
        plain = [study.plain[mode][name] for mode in PLAIN_MODES]
        best = max(plain, key=lambda figures: _mean(figures, "hit@10"))
        gain = SIGNED_INTERVAL.format(**compare(best, found, "hit@10")["gain"])
        cells = [_cell(figures, "hit@10", "hit@1") for figures in plain]
        ours = f"**{_cell(found, 'hit@10', 'hit@1')}**"
        rows.append([name, f"{len(found):,}", *cells, ours, gain])
    return markdown(["set", "questions", *PLAIN_MODES, "memory", "gain in hit@10"], rows)


def _cross_validated(crossed: Figures) -> str:
    metrics = ("hit@10", "recall@10", "hit_in_pool", "ndcg@10")
    rows = [[name, *(_cell(crossed[name], one) for one in metrics)] for name in QUESTION_SETS]
    return markdown(["set", "hit@10", "recall@10", "in pool", "nDCG@10"], rows)


def _generated(study: Study, weights: Weights) -> str:
    kinds, examples = defaultdict(list), study.of(_GENERATED)
    for at, one in enumerate(examples):
        kinds[one.question.category].append(at)
    columns = [study.plain[mode][_GENERATED] for mode in PLAIN_MODES]
    columns.append([one.figures(weights.signals) for one in examples])
    rows = [
        [kind, *(_cell([column[at] for at in own], "mrr") for column in columns)]
        for kind, own in (kinds | {"all": list(range(len(examples)))}).items()
    ]
    return markdown(["kind", *PLAIN_MODES, "memory"], rows)


def _relevance(study: Study, left_out: _LeftOut) -> str:
    """A set's own unanswerable turns are used where it has any, and else the foreign ones."""
    columns = [*(("memory", at) for at in _THRESHOLDS), ("lexical", THRESHOLD)]
    rows = []
    for name in (one for one in _SETS if not one.endswith("-zh")):
        probes = [one for one in study.probes if one.source == name]
        own = [one for one in probes if one.question.category != FOREIGN]
        has_own = not all(one.question.evidence for one in own)
        cells = [
            separation(
                [one for one in (own if has_own else probes) if one.mode == mode],
                left_out[family(name)].relevance,
                threshold,
            )
            for mode, threshold in columns
        ]
        shares = (f"{fmean(kept):.0%} / {fmean(rejected):.0%}" for kept, rejected in cells)
        rows.append([name, "its own" if has_own else "other sets'", *shares])
    header = [*(f"at {at}" for at in _THRESHOLDS), f"at {THRESHOLD}, keywords only"]
    return markdown(["set", "unanswerable turns", *header], rows)


def _ablation(study: Study, crossed: Figures) -> str:
    def mean(figures: Figures, sets: Collection[str], metric: str) -> float:
        return fmean(_mean(figures[name], metric) for name in sets)

    columns = [(sets, metric) for sets in (_AGENTS, QUESTION_SETS) for metric in ("hit@10", "mrr")]
    rows = []
    for name in (
        one for one in study.shipped.signals if one not in (*ONLY_TUNED, *DROPPED, "keywords_alone")
    ):
        without = study.cross_validate([name])
        changes = (
            mean(without, *one) - mean(crossed, *one) for one in [*columns, ((_GENERATED,), "mrr")]
        )
        rows.append([f"`{name}`", *(f"{100 * change:+.2f}" for change in changes)])
    header = ["agents: hit@10", "MRR", "questions: hit@10", "MRR", "generated: MRR"]
    return markdown(["without", *header], rows)


def tables(study: Study, weights: Weights, ablation: bool) -> Iterator[str]:
    left_out = {name: study.fit(name) for name in dict.fromkeys(map(family, _SETS))}
    yield _left_out(study, left_out, _AGENTS)
    yield _left_out(study, left_out, QUESTION_SETS)
    yield _relevance(study, left_out)
    yield _cross_validated(crossed := study.cross_validate())
    yield _generated(study, weights)
    if ablation:
        yield _ablation(study, crossed)


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cache", type=click.Path(path_type=Path), help="Keeps vectors between runs.")
@click.option("--write", is_flag=True, help="Replace the shipped weights.")
@click.option("--ablation/--no-ablation", default=True)
@click.option("--embedder", default=DEFAULT_MODEL, help="Any other makes the general weights.")
@click.option("--prompt-only", is_flag=True, help="Fit changes and the prompt, on the small sets.")
def main(
    folder: Path, cache: Path | None, write: bool, ablation: bool, embedder: str, prompt_only: bool
) -> None:
    """FOLDER holds the public sets, as eval/README.md lists them."""
    names, is_default = (
        (*(SMALL_SETS if prompt_only else _SETS), *KEPT_SETS),
        embedder == DEFAULT_MODEL,
    )
    datasets = [*(load_public(folder, name) for name in names), generate("fit"), generate("test")]
    fixed = Weights.shipped(is_default).signals.keys() - _CHANGES if prompt_only else ()
    study = Study(datasets, cache, embedder, fixed)
    weights = study.fit_all()._replace(embedder=embedder)
    if write:
        SHIPPED[is_default].write_text(weights.to_json("the sets of eval/README.md"), "utf-8")
    for table in () if prompt_only else tables(study, weights.over(study.shipped), ablation):
        click.echo(table)


if __name__ == "__main__":
    main()
