"""Fit the judgements behind a prompt: of changes, of a turn's need, of memories and sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.datasets.model import Question
from retrieval.eval.fitting.newton import logistic_loss, minimise
from retrieval.eval.prompts import overlapping, quoted
from retrieval.eval.workbench import request_for

from retrieval.context.builder import MOST_HITS
from retrieval.context.dialogue import what_to_search
from retrieval.context.findings import known_wordings
from retrieval.context.sentences import read_sentences
from retrieval.context.shortlist import Shortlist, rank_distinct, shortlist
from retrieval.core.arrays import Array
from retrieval.query.messages import read_conversation, recent_messages
from retrieval.rank.changes import SOURCES, change_clues
from retrieval.rank.relevance import Clues
from retrieval.rank.weights import Weights
from retrieval.retriever import Retriever, store_of
from retrieval.search.features import read_contents
from retrieval.search.matches import Matches
from retrieval.search.pipeline import with_matches

_SHOWN = 8

Replacements = Mapping[str, set[tuple[str, str]]]
"""By scope, the ids of each outdated memory and of one that replaces it."""
_Labelled = tuple[str, Clues, Array, Array]
"""A section of the weights, clues, labels, and a mask of those that count."""


class Sample(NamedTuple):
    source: str
    question: Question
    section: str
    names: list[str]
    values: Array
    """A row for each label, and a column for each of `names`."""
    labels: Array


def replacements(questions: Iterable[Question]) -> Replacements:
    found = defaultdict[str, set[tuple[str, str]]](set)
    for one in questions:
        found[one.scope].update(product(one.stale, one.evidence))
    return found


def samples(
    retriever: Retriever, question: Question, source: str, replaced: Replacements
) -> list[Sample]:
    """Of each judgement that `context` makes for the question, and that its labels can check."""
    recent = recent_messages(question.query)
    if (asked := what_to_search(read_conversation(question.query), recent)) is None:
        return []
    known = known_wordings(recent, asked.turn, retriever.mask_secrets)

    def labelled(matches: Matches) -> Iterator[_Labelled]:
        weights = Weights.shipped(matches.has_default_model)
        ranking = rank_distinct(matches, weights, known)
        if not (matches.query.has_topic and (listed := shortlist(matches, ranking, weights))):
            return
        # Silence costs nothing where the answer would not have been shown.
        is_found = not question.evidence.keys().isdisjoint(matches.view.ids(listed.rows[:_SHOWN]))
        counts = is_found or not question.evidence
        yield "need", listed.need, np.array([is_found]), np.array([counts])
        if question.evidence:
            yield from _of_shortlist(matches, listed, question)
        if question.evidence and matches.meaning and (pairs := replaced[question.scope]):
            ids = matches.view.ids(ranking.rows)
            old = np.arange(len(ids[:SOURCES]))
            later, clues = change_clues(read_contents(matches, ranking.rows), old)
            labels = [[(ids[at], new) in pairs for new in ids] for at in old]
            yield "changes", clues, np.array(labels), later

    def work(matches: Matches) -> list[Sample]:
        return [
            Sample(source, question, section, [*clues], _table(clues, counted), labels[counted])
            for section, clues, labels, counted in labelled(matches)
            if counted.any()
        ]

    request = request_for(retriever, question)._replace(k=MOST_HITS)
    return with_matches(store_of(retriever), asked, request, work)


def _of_shortlist(matches: Matches, listed: Shortlist, question: Question) -> Iterator[_Labelled]:
    view, rows = matches.view, listed.rows
    right = np.array([name in question.evidence for name in view.ids(rows)])
    # A turn adds nothing to a better one beside it that tells the same.
    told = [
        np.tril((view.beside(rows, side, None)[:, None] == rows) & right, -1).any(axis=1)
        for side in ("previous", "next")
    ]
    yield "memory", listed.clues, right & ~np.any(told, axis=0), np.ones_like(right)
    if question.quotes and (memories := list(filter(None, view.load(rows[right])))):
        found = read_sentences(matches, rows[right], listed.passages[right], memories)
        quotes = [quoted(one.record.text, question.quotes) for one in memories]
        parts = zip(found.owners, found.spans, strict=True)
        labels = [overlapping([span], quotes[at])[0] for at, span in parts]
        yield "sentence", found.clues, np.array(labels), ~found.is_alone


def _table(clues: Clues, counted: Array) -> Array:
    columns = [np.broadcast_to(one, counted.shape)[counted] for one in clues.values()]
    return np.array(columns, np.float32).T


def fit_judgements(found: Sequence[Sample], prior: Weights, pull: float) -> Weights:
    """`pull` is how many questions the prior counts for. It stands where the labels are all alike.

    A source counts by the square root of its size. Turns that need a memory and turns that need
    none count the same in all.
    """
    fitted: dict[str, Any] = {}
    for section in {one.section for one in found}:
        own, start = [one for one in found if one.section == section], getattr(prior, section)
        labels, names = np.concatenate([one.labels for one in own]), list(start)
        if labels.all() or not labels.any():
            continue
        kinds = [(one.source, section == "need" and one.labels[0]) for one in own]
        sizes, counts = Counter(kinds), [len(one.labels) for one in own]
        share = np.array([sizes[kind] ** -0.5 for kind in kinds])
        if section == "need":
            share /= np.where(labels, share[labels].sum(), share[~labels].sum())
        values = np.zeros((len(labels), len(names)))
        for end, one in zip(np.cumsum(counts), own, strict=True):
            values[end - len(one.labels) : end, list(map(names.index, one.names))] = one.values
        loss = logistic_loss(values, labels, share.repeat(counts) / share.sum())
        centre, bound = np.array(list(start.values())), np.full(len(names), np.inf)
        weights = minimise(loss, centre, pull / len(own), -bound, bound, centre)
        fitted[section] = dict(zip(names, weights.tolist(), strict=True))
    return prior._replace(**fitted)
