"""What the user's extractor is given, and what is made of its answer."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from retrieval.agent import MemoryApi
from retrieval.api import Item
from retrieval.context.cleaning import all_cleaned
from retrieval.core.memory import Memory
from retrieval.core.validation import item_fields

Extracted = Iterable[Item] | None
Extractor = Callable[[list[Memory], list[Memory]], Extracted | Awaitable[Extracted]]

_SEARCHED_TURNS = 10
_SEARCHED_CHARACTERS = 10_000
_HITS_A_TURN = 5
_MOST_RELATED = 20


def memories_near(api: MemoryApi, scope: str, turns: Sequence[Memory]) -> list[Memory]:
    """From the agent's own scope only, because a fact can supersede no other.

    Stored turns soon outnumber the facts, so the memories without a speaker are searched apart.
    """
    texts = [one.text[-_SEARCHED_CHARACTERS:] for one in reversed(turns[-_SEARCHED_TURNS:])]
    rankings = [
        ranking
        for where in ({"speaker": None}, {"speaker": {"$ne": None}})
        for ranking in api.search_many(texts, _HITS_A_TURN, scope=scope, where=where, rerank=False)
    ]
    # Every ranking's best hit comes before any ranking's second.
    hits = (one[rank] for rank in range(_HITS_A_TURN) for one in rankings if rank < len(one))
    near = list({hit.id: hit.memory for hit in hits if hit.relevance > 0}.values())
    return all_cleaned(near[:_MOST_RELATED], api.mask_secrets)


def read_facts(extracted: object) -> list[dict[str, Any]]:
    if extracted is None:
        return []
    if isinstance(extracted, str | bytes | Mapping) or not isinstance(extracted, Iterable):
        raise TypeError(
            f"The extractor must return a list of memories, not a {type(extracted).__name__}."
        )
    facts = []
    for position, item in enumerate(extracted):
        try:
            facts.append(item_fields(item))
        except (TypeError, ValueError) as error:
            raise type(error)(f"Cannot add the extractor's item {position}: {error}") from None
    return facts
