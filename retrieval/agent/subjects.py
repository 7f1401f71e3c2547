"""Choose the memories to erase when someone asks to forget a subject."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from typing import NamedTuple

from retrieval.agent import MemoryApi
from retrieval.api import SearchOptions, pages
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation, Hit
from retrieval.core.validation import check_name
from retrieval.errors import EmbedderError, UnknownMemoryError
from retrieval.query.cues import has_topic
from retrieval.query.messages import searchable
from retrieval.rank.relevance import THRESHOLD
from retrieval.text.passages import with_speaker
from retrieval.text.terms import UNSPACED, fold, terms

MAX_SUBJECT_CHARACTERS = 500
MOST_NEAR = 20
_SURE = 0.8
"""The relevance that erases. "I love my dog" has 0.76 for "cat"."""
_EACH_WORD = 0.5
"""Each word alone needs this much, because "Dana lives in Oslo" has 0.9 for "Dana's allergy"."""
_TELLING = 4
"""Fewer characters are often inside another word or number by chance."""
_OPENING = re.compile(r"(?i)^(?:(?:every|any)thing\b ?(?:about )?)?(?:(?:my|our|the) )?")
_WORD = re.compile(r"(\w(?:\S*?\w)??)(?:['’]s)?\W*(?= |$)")
_LETTER = rf"[^\W_{UNSPACED}]"
_ROLES = ("user", "assistant")


class Subject(NamedTuple):
    about: list[Memory]
    """What to erase, in insertion order, with all that must go with it."""
    near: list[Memory]
    """The likeliest of the others, for someone to judge."""


def find_subject(api: MemoryApi, query: str) -> Subject:
    """Every memory of the scope is judged, hidden ones too. Erasing is final, so doubt keeps one.

    A memory is about the subject if it has the query's very words, or is close to it in meaning
    and does not owe that to a part of them. Its earlier versions and its exchange go with it.
    """
    query = " ".join(check_name(searchable(query), "query", MAX_SUBJECT_CHARACTERS).split())
    # "My" is close in meaning to everything that people say of themselves.
    phrase = _OPENING.sub("", query)
    # Without "the", a word such as "work" would be read as a request.
    if not (words := [one for one in _WORD.findall(phrase) if has_topic(f"the {one}")]):
        raise ValueError("The query names no subject. Give a word, a name or a number.")
    chosen: list[Memory] = []
    near: list[tuple[float, Memory]] = []
    literal, part, asked = _pattern(phrase), fold(phrase), set(terms(" ".join(words)))
    for page in pages(partial(api.memories, None), api.count):
        relevance = _relevance(api, phrase, page)
        sure = [one for one in page if relevance.get(one.id, 0) >= _SURE]
        for word in words:
            sure = _agreeing(api, word, sure, asked)
        chosen += sure
        for memory in page:
            text, score = fold(memory.text), relevance.get(memory.id, 0)
            if literal.search(text):
                chosen.append(memory)
            elif score >= THRESHOLD or (len(part) >= _TELLING and part in text):
                near.append((score, memory))
    about = api.exchanges(_with_earlier_versions(api, chosen))
    taken = {one.id for one in about}
    kept = (pair for pair in near if pair[1].id not in taken)
    return Subject(about, [one for _, one in nlargest(MOST_NEAR, kept, key=lambda pair: pair[0])])


def _pattern(phrase: str) -> re.Pattern[str]:
    """For folded text. "Ann" is not in "annual", but a code may be given by a part of it."""
    folded = fold(phrase)
    is_code = len(folded) >= _TELLING and any(map(str.isdigit, folded)) and " " not in folded
    start = f"(?<!{_LETTER})" if re.match(_LETTER, folded[0]) and not is_code else ""
    end = f"(?!{_LETTER})" if re.match(_LETTER, folded[-1]) and not is_code else ""
    return re.compile(start + r"\s+".join(map(re.escape, folded.split())) + end)


def _agreeing(
    api: MemoryApi, word: str, memories: Sequence[Memory], asked: set[str]
) -> list[Memory]:
    """Those that fit one word of a query whose terms are `asked`."""
    if word.islower() and not any(map(str.isdigit, word)) and word not in _ROLES:
        relevance = _relevance(api, word, memories)
        return [
            one
            for one in memories
            if relevance.get(one.id, 0) >= _EACH_WORD
            or asked.isdisjoint(terms(with_speaker(one.text, one.speaker)))
        ]
    # A name or a number must be there. To an embedder, 4111 is 4112 and Ann is Anne.
    pattern = _pattern(word)

    def has_it(memory: Memory) -> bool:
        speaker = "" if memory.speaker in _ROLES else memory.speaker or ""
        return any(pattern.search(fold(one)) for one in (memory.text, speaker, *memory.tags))

    return list(filter(has_it, memories))


def _relevance(api: MemoryApi, query: str, memories: Sequence[Memory]) -> dict[str | None, float]:
    if not (ids := [str(one.id) for one in memories]):
        return {}
    # By this clock nothing has expired. A superseded memory can only be asked about by its id.
    options: SearchOptions = {"where": {"id": {"$in": ids}}, "now": 0, "rerank": False}
    hits = api.search(query, len(ids), **options)
    if hits.degraded:
        raise EmbedderError(f"A subject cannot be found by keywords alone. {hits.degraded}")
    found: list[Hit | Explanation] = [*hits]
    unseen = {*ids} - {hit.id for hit in hits}
    for name in unseen - {one.id for one in api.visible(unseen)}:
        with suppress(UnknownMemoryError):  # Another writer has deleted it.
            found.append(api.explain(query, name, 1, now=0, rerank=False))
    # A query such as "since May" has no keywords, and finds all of its time relevant.
    return {one.id: one.relevance for one in found if "keywords" in one.signals}


def _with_earlier_versions(api: MemoryApi, memories: Sequence[Memory]) -> set[str]:
    ids: set[str] = set()
    while memories:
        ids.update(str(one.id) for one in memories)
        earlier = {one.supersedes for one in memories if one.supersedes} - ids
        memories = list(filter(None, map(api.get, earlier)))
    return ids
