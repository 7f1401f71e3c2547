"""Work out, before any lock is taken, all that is stored beside a memory's own fields."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, zip_longest

import numpy as np

from retrieval.core.arrays import Array
from retrieval.core.memory import Record, Stored
from retrieval.embed.encoder import Encoder
from retrieval.engine.embedder import Bound
from retrieval.errors import EmbedderError, EmbedderUnavailable
from retrieval.store.codec import Embedded
from retrieval.store.scope_writer import Draft
from retrieval.text.passages import split_passages, with_speaker
from retrieval.text.traits import estimate
from retrieval.write.entries import Entry

_PASSAGES_PER_CALL = 256


class Drafts:
    """They last between the attempts of one write, so that nothing is embedded twice."""

    def __init__(self) -> None:
        self.bound: Bound | None = None
        self._by_wording: dict[tuple[str, str | None], Draft] = {}

    def bind(self, latest: Bound) -> None:
        if self.bound is None or self.bound.record != latest.record:
            self.bound, self._by_wording = latest, {}

    def prepare(self, entries: Iterable[Entry]) -> None:
        lacking: dict[tuple[str, str | None], Entry] = {}
        for entry in entries:
            if entry.record.wording not in self._by_wording:
                lacking.setdefault(entry.record.wording, entry)
        if not (lacking and self.bound):
            return
        record, encoder = self.bound
        if encoder is None and record.name is not None:
            raise EmbedderError(
                f"This store holds vectors from {record.name}, so new text cannot be written "
                "with embedder=False: no search by meaning would ever find it."
            )
        spans = [split_passages(text) for text, _ in lacking]
        embedded = embed_memories(encoder, [*lacking.values()], spans) if encoder else []
        for entry, own, data in zip_longest(lacking.values(), spans, embedded):
            ends = json.dumps([end for _, end in own]) if len(own) > 1 else None
            draft = Draft(entry.record, ends, *estimate(entry.record.text), data)
            self._by_wording[entry.record.wording] = draft

    def of(self, entries: Sequence[Entry], held: Mapping[str, Stored]) -> list[Draft]:
        """Whatever another writer has made necessary since `prepare` is embedded now."""
        self.prepare(one for one in entries if not is_reusable(one, held))
        return [
            redraft(held[one.record.id], one.record)
            if is_reusable(one, held)
            else self._by_wording[one.record.wording]._replace(record=one.record)
            for one in entries
        ]


def is_reusable(entry: Entry, held: Mapping[str, Stored]) -> bool:
    """Whether all that was derived from the stored memory holds for the entry too."""
    old = held.get(entry.record.id)
    return bool(old and not old.damage and old.record.wording == entry.record.wording)


def redraft(old: Stored, record: Record) -> Draft:
    """For a change that leaves the wording as it is."""
    return Draft(record, old.passage_ends, old.estimated_type, old.estimated_importance, None)


def embed_memories(
    encoder: Encoder, entries: Sequence[Entry], spans: Sequence[Sequence[tuple[int, int]]]
) -> list[Embedded]:
    passages = [
        (with_speaker(entry.record.text[start:end], entry.record.speaker), entry.label)
        for entry, own in zip(entries, spans, strict=True)
        for start, end in own
    ]
    results = (
        result
        for at in range(0, len(passages), _PASSAGES_PER_CALL)
        for result in _embed(encoder, passages[at : at + _PASSAGES_PER_CALL])
    )
    embedded = []
    for own in spans:
        vectors, tokens = zip(*islice(results, len(own)), strict=True)
        embedded.append(Embedded(np.array(vectors), () if tokens[0] is None else tokens))
    return embedded


def _embed(
    encoder: Encoder, passages: Sequence[tuple[str, str]]
) -> Iterable[tuple[Array, bytes | None]]:
    """On failure, halve the batch until it goes through or the passage at fault can be named."""
    try:
        vectors, tokens = encoder.passages([text for text, _ in passages])
        return zip_longest(vectors, tokens or ())
    except EmbedderUnavailable:
        raise
    except EmbedderError as error:
        failure = error
    first, last, half = passages[0][1], passages[-1][1], len(passages) // 2
    if first != last:
        return [*_embed(encoder, passages[:half]), *_embed(encoder, passages[half:])]
    message = f"Cannot embed {first}; nothing was written. {failure}"
    raise EmbedderError(message) from failure.__cause__
