"""Fit the shipped weights, and print every first-stage figure of docs/quality.md.

python -m retrieval.eval.fitting.shipped DATASETS --cache vectors.db [--write]
"""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean

import click
from retrieval.eval.datasets.generated import generate
from retrieval.eval.datasets.model import Dataset, Question
from retrieval.eval.datasets.public import PUBLIC, load_public
from retrieval.eval.fitting.calibration import Probe, fit_relevance, probe
from retrieval.eval.fitting.examples import Example, folds, gather
from retrieval.eval.fitting.listwise import fit_signals
from retrieval.eval.metrics import interval, measure
from retrieval.eval.tables import SIGNED_INTERVAL, markdown
from retrieval.eval.workbench import Workbench, ask

from retrieval.api import Mode
from retrieval.rank.relevance import THRESHOLD
from retrieval.rank.weights import SHIPPED, Weights

_FOLDS = 3
_SIGNAL_PULL = 3e-4
_RELEVANCE_PULL = 1e-4
_BASELINES: tuple[Mode, ...] = ("lexical", "dense", "rrf")
_UNRELATED_A_SET = 200
_TEST = "generated-test"

Figures = dict[str, float]
_Key = tuple[str, str, str]


class _Study:
    """Everything that the tables need, from one pass over the data."""

    def __init__(self, datasets: Sequence[Dataset], cache: Path | None) -> None:
        self.examples: list[Example] = []
        self.probes: list[Probe] = []
        self.baselines: dict[_Key, dict[str, Figures]] = defaultdict(dict)
        for dataset in datasets:
            asked = replace(dataset, questions=[*dataset.questions, *_unrelated(dataset, datasets)])
            for store, questions in Workbench(asked, cache).scopes():
                for question in questions:
                    if dataset.name != _TEST:
                        self.probes += probe(store, question, dataset.name)
                    if not question.evidence:
                        continue
                    self.examples.append(gather(store, question, dataset.name))
                    for mode in _BASELINES:
                        pool = ask(store, question, mode=mode).pool
                        figures = measure(pool, question.evidence, 10)
                        self.baselines[_key(self.examples[-1])][mode] = figures
        self.fitted = [one for one in self.examples if one.source != _TEST]
        self.signals = list(Weights.shipped().signals)

    def fit(self, examples: Sequence[Example], without: Collection[str] = ()) -> dict[str, float]:
        kept = {name: 0.0 for name in self.signals if name not in without}
        return fit_signals(examples, kept, _SIGNAL_PULL)

    def cross_validate(self, without: Collection[str] = ()) -> dict[_Key, Figures]:
        figures: dict[_Key, Figures] = {}
        for fitted_on, held_out in folds(self.fitted, _FOLDS):
            weights = self.fit(fitted_on, without)
            figures |= {_key(one): one.figures(weights) for one in held_out}
        return figures | {_key(one): one.figures(weights) for one in self.of(_TEST)}

    def of(self, source: str) -> list[Example]:
        return [one for one in self.examples if one.source == source]

    def baseline(self, examples: Sequence[Example], mode: str, metric: str) -> list[float]:
        return [self.baselines[_key(one)][mode][metric] for one in examples]


def _key(example: Example) -> _Key:
    return example.source, example.question.scope, example.question.id


def _unrelated(dataset: Dataset, datasets: Sequence[Dataset]) -> list[Question]:
    """Other sets' questions in the same script, put to this one's scopes."""
    if dataset.name.endswith("-zh"):
        return []
    family, chance = dataset.name.partition("-")[0], random.Random(0)
    others = [one for one in datasets if not one.name.startswith(family) and "-zh" not in one.name]
    return [
        replace(
            chance.choice(dataset.questions),
            id=f"unrelated-{number}",
            text=chance.choice(chance.choice(others).questions).text,
            evidence={},
        )
        for number in range(_UNRELATED_A_SET)
    ]


def _mean(figures: Mapping[_Key, Figures], sources: Collection[str], metric: str) -> float:
    """Of the sources' own means."""
    return fmean(
        fmean(own[metric] for key, own in figures.items() if key[0] == source) for source in sources
    )


def _quality(study: _Study, crossed: Mapping[_Key, Figures]) -> str:
    rows = []
    for name in PUBLIC:
        own = study.of(name)
        cells = [
            " / ".join(
                f"{fmean(study.baseline(own, mode, m)):.3f}" for m in ("hit@10", "recall@10")
            )
            for mode in _BASELINES
        ]
        hit, recall, *rest = (
            f"{_mean(crossed, [name], metric):.3f}"
            for metric in ("hit@10", "recall@10", "hit_in_pool", "ndcg@10")
        )
        rows.append([name, f"{len(own):,}", *cells, f"**{hit} / {recall}**", *rest])
    return markdown(["set", "questions", *_BASELINES, "memory", "in pool", "nDCG@10"], rows)


def _left_out(study: _Study) -> str:
    rows = []
    cases = {name: study.of(name) for name in PUBLIC}
    # The sets have no label for these, so they are told by who spoke the evidence.
    cases["beam, evidence by the assistant"] = [
        one for one in study.of("beam") if _by_assistant(one)
    ]
    for label, own in cases.items():
        weights = study.fit([one for one in study.fitted if one.source != own[0].source])
        metric = "recall@10" if label == "hotpotqa" else "hit@10"
        found = [one.figures(weights)[metric] for one in own]
        best = max(_BASELINES, key=lambda mode: fmean(study.baseline(own, mode, metric)))
        others = study.baseline(own, best, metric)
        gain = interval([new - old for new, old in zip(found, others, strict=True)])
        cells = [f"{fmean(found):.3f}", f"{best} {fmean(others):.3f}"]
        rows.append([label, metric, *cells, SIGNED_INTERVAL.format(**gain._asdict())])
    return markdown(["left out", "metric", "memory", "best other mode", "difference"], rows)


def _by_assistant(example: Example) -> bool:
    columns = [at for at, name in enumerate(example.names) if name.startswith("assistant")]
    return bool(example.right.any() and example.values[example.right][:, columns].all())


def _generated(study: _Study, weights: Mapping[str, float]) -> str:
    kinds = defaultdict(list)
    for one in study.of(_TEST):
        kinds[one.question.category].append(one)
    rows = [
        [
            kind,
            *(f"{fmean(study.baseline(own, mode, 'mrr')):.3f}" for mode in _BASELINES),
            f"{fmean(one.figures(weights)['mrr'] for one in own):.3f}",
        ]
        for kind, own in (kinds | {"all": study.of(_TEST)}).items()
    ]
    return markdown(["kind", *_BASELINES, "memory"], rows)


def _threshold(study: _Study) -> str:
    columns = [("memory", THRESHOLD), ("memory", 0.5), ("lexical", THRESHOLD)]
    outcomes: dict[tuple[str, tuple[str, float], bool], list[bool]] = defaultdict(list)
    for fitted_on, held_out in folds(study.probes, _FOLDS):
        weights = _fit_relevance(fitted_on)
        for one, column in product(held_out, columns):
            if one.mode == column[0]:
                is_answerable = bool(one.question.evidence)
                is_right = one.passes(weights, column[1]) == is_answerable
                outcomes[one.source, column, is_answerable].append(is_right)
    rows = [
        [
            name,
            *(
                " / ".join(f"{fmean(outcomes[name, column, kind]):.0%}" for kind in (True, False))
                for column in columns
            ),
        ]
        for name in PUBLIC
        if outcomes[name, columns[0], False]
    ]
    return markdown(["set", f"at {THRESHOLD}", "at 0.5", f"at {THRESHOLD}, keywords only"], rows)


def _fit_relevance(probes: Sequence[Probe]) -> dict[str, float]:
    return fit_relevance(probes, dict.fromkeys(Weights.shipped().relevance, 0.0), _RELEVANCE_PULL)


def _ablation(study: _Study, crossed: Mapping[_Key, Figures]) -> str:
    columns = [(PUBLIC, "hit@10"), (PUBLIC, "recall@10"), (PUBLIC, "mrr"), ([_TEST], "mrr")]
    rows = []
    for name in study.signals:
        without = study.cross_validate([name])
        changes = (_mean(without, *column) - _mean(crossed, *column) for column in columns)
        rows.append([f"`{name}`", *(f"{100 * change:+.2f}" for change in changes)])
    return markdown(["without", "hit@10", "recall@10", "MRR", "generated MRR"], rows)


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cache", type=click.Path(path_type=Path), help="Keeps vectors between runs.")
@click.option("--write", is_flag=True, help="Replace the shipped weights.")
@click.option("--ablation/--no-ablation", default=True)
def main(folder: Path, cache: Path | None, write: bool, ablation: bool) -> None:
    """FOLDER holds the public sets, as docs/quality.md lists them."""
    datasets = [load_public(folder, name) for name in PUBLIC]
    study = _Study([*datasets, generate("fit"), generate("test")], cache)
    weights = Weights(study.fit(study.fitted), _fit_relevance(study.probes))
    if write:
        SHIPPED.write_text(weights.to_json(", ".join([*PUBLIC, "generated-fit"])), "utf-8")
    crossed = study.cross_validate()
    click.echo(_quality(study, crossed))
    click.echo(_left_out(study))
    click.echo(_generated(study, weights.signals))
    click.echo(_threshold(study))
    if ablation:
        click.echo(_ablation(study, crossed))


if __name__ == "__main__":
    main()
