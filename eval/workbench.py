"""Put a data set's memories where its questions can be asked of them."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar, Unpack

from retrieval.eval.configuration import Configuration
from retrieval.eval.datasets.model import Dataset, Question
from retrieval.eval.datasets.native import read_questions
from retrieval.eval.vector_cache import CachedEmbedder
from tqdm import tqdm

from retrieval.api import Mode, SearchOptions
from retrieval.core.results import Results
from retrieval.embed.base import DEFAULT_MODEL
from retrieval.engine.open_store import OpenStore
from retrieval.query.messages import read_conversation
from retrieval.retriever import Retriever, store_of
from retrieval.search.matches import Matches
from retrieval.search.pipeline import with_matches
from retrieval.search.request import Request, read_request
from retrieval.store import catalog
from retrieval.write.entries import read_items
from retrieval.write.intake import load_corpus

T = TypeVar("T")

KEYWORDS_ONLY = "none"


class Workbench:
    """A data set, in scratch stores; or questions about a user's `store`, which is only read."""

    def __init__(self, dataset: Dataset, cache_file: Path | None = None, store: str | None = None):
        self.dataset = dataset
        self._store = store
        self._embedder = cache(lambda name: CachedEmbedder(name, cache_file))

    @classmethod
    def on_store(
        cls, questions: Path, store: str, scope: str, cache_file: Path | None
    ) -> "Workbench":
        if not questions.is_file():
            raise ValueError(f"With a store, give a file of questions; {questions} is not one.")
        asked = read_questions(questions, scope)
        with Retriever(store=store, read_only=True, embedder=False, rerank=False) as retriever:
            memories = [
                # Links may point forwards, and a scratch copy takes one scope as one batch.
                vars(replace(memory, derived_from=()))
                for name in dict.fromkeys(question.scope for question in asked)
                for memory in retriever.memories(scope=name)
            ]
        dataset = Dataset(questions.name.partition(".")[0], memories, asked)
        known = {(memory["scope"], memory["id"]) for memory in memories}
        return cls(dataset.with_known_evidence(known), cache_file, store)

    def asking(self, questions: list[Question]) -> "Workbench":
        """The same memories and vectors, with other questions."""
        other = copy(self)
        other.dataset = replace(self.dataset, questions=questions)
        return other

    def possible(self, configurations: Sequence[Configuration]) -> list[Configuration]:
        """Less those that need vectors, if there will be none."""
        embedder = configurations[0].embedder
        if embedder is None and self._store is not None:
            with OpenStore(self._store, read_only=True) as store, store.database.reading() as db:
                record = catalog.active_embedder(db)
            embedder = None if record and record.name else KEYWORDS_ONLY
        if embedder != KEYWORDS_ONLY:
            return list(configurations)
        kept = [one for one in configurations if one.mode in ("lexical", "memory")]
        return [replace(one, baseline=one.baseline if one.rerank else None) for one in kept]

    def scopes(
        self, embedder: str | None = None, dimensions: int | None = None, label: str = ""
    ) -> Iterator[tuple[Retriever, Iterator[Question]]]:
        """A Retriever that holds each scope in turn, with its questions. Shows progress."""
        in_place = self._store is not None and embedder is None and dimensions is None
        name = f"{self.dataset.name} {label}".strip()
        progress = tqdm(desc=name, total=len(self.dataset.questions), disable=None, leave=False)

        def counted(questions: list[Question]) -> Iterator[Question]:
            for question in questions:
                yield question
                progress.update()

        with progress, self._open(in_place, embedder, dimensions) as retriever:
            for scope, (memories, questions) in self.dataset.by_scope().items():
                if not in_place:
                    progress.set_postfix_str(f"indexing {len(memories):,} memories")
                    # Unlike add_many, this leaves a missing time unknown.
                    entries = read_items(memories, scope, None, retriever.timezone, None)
                    load_corpus(store_of(retriever), entries)
                    progress.set_postfix_str("")
                yield retriever, counted(questions)
                if not in_place:
                    retriever.erase(scope)

    def _open(self, in_place: bool, embedder: str | None, dimensions: int | None) -> Retriever:
        if in_place:
            return Retriever(store=self._store, read_only=True, rerank=False)
        zone = "UTC"
        if self._store is not None:
            with self._open(True, None, None) as original:
                zone = original.timezone.key
        model = embedder != KEYWORDS_ONLY and self._embedder(embedder or DEFAULT_MODEL)
        return Retriever(embedder=model, dimensions=dimensions, timezone=zone, rerank=False)


def options_for(question: Question) -> SearchOptions:
    """Besides its text and context, a ranking sees only a question's scope, clock and filter."""
    now, zone = question.now, question.timezone
    return {"scope": question.scope, "now": now, "timezone": zone, "where": question.where}


def request_for(retriever: Retriever, question: Question, mode: Mode = "memory") -> Request:
    """For the steps below `search`. It also names the question whose options are at fault."""
    try:
        options = options_for(question) | {"mode": mode}
        return read_request(10, options, (question.scope,), retriever.timezone, None)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Question {question.id}: {error}") from None


def ask(
    retriever: Retriever, question: Question, k: int = 10, **options: Unpack[SearchOptions]
) -> Results:
    request_for(retriever, question)
    return retriever.search(question.query, k, **(options_for(question) | options))


def study(
    retriever: Retriever, question: Question, work: Callable[[Matches], T], mode: Mode = "memory"
) -> T:
    """What `work` makes of the question's matches."""
    request = request_for(retriever, question, mode)
    return with_matches(store_of(retriever), read_conversation(question.query), request, work)
