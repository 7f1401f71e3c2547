"""Work out, before any lock is taken, all that is stored beside a memory's own fields."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

import numpy as np

from retrieval.arrays import Array
from retrieval.embed.encoder import Encoder
from retrieval.errors import EmbedderError, EmbedderUnavailable
from retrieval.store.generations import Embedded
from retrieval.store.writer import Draft
from retrieval.store_embedder import Bound
from retrieval.text.passages import split_passages, with_speaker
from retrieval.text.traits import estimate
from retrieval.write.entries import Entry

Wording = tuple[str, str | None]
"""A memory's text and speaker, which are all that its vectors depend on."""

_PASSAGES_PER_CALL = 256


def prepare_drafts(entries: Sequence[Entry], bound: Bound) -> dict[Wording, Draft]:
    if bound.encoder is None and bound.record.name is not None:
        raise EmbedderError(
            f"This store holds vectors from {bound.record.name}, so new text cannot be written "
            "with embedder=False: no search by meaning would ever find it."
        )
    distinct = list({entry.record.wording: entry for entry in reversed(entries)}.values())[::-1]
    spans = [split_passages(entry.record.text) for entry in distinct]
    embedded: Sequence[Embedded | None] = [None] * len(distinct)
    if bound.encoder:
        embedded = embed_memories(bound.encoder, distinct, spans)
    return {
        entry.record.wording: Draft(
            entry.record,
            json.dumps([end for _, end in own]) if len(own) > 1 else None,
            *estimate(entry.record.text),
            data,
        )
        for entry, own, data in zip(distinct, spans, embedded, strict=True)
    }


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
    """On failure, halve the batch until the passage at fault can be named."""
    try:
        vectors, tokens = encoder.passages([text for text, _ in passages])
        return zip_longest(vectors, tokens or ())
    except EmbedderUnavailable:
        raise
    except EmbedderError as error:
        failure = error
    first, last, half = passages[0][1], passages[-1][1], len(passages) // 2
    if first != last:
        _embed(encoder, passages[:half])
        _embed(encoder, passages[half:])
    where = first if first == last else f"{first} to {last}"
    raise EmbedderError(
        f"Cannot embed {where}; nothing was written. {failure}"
    ) from failure.__cause__
