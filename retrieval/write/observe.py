"""Store a conversation's new turns, and the facts drawn from them, in one transaction."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from retrieval.api import Item
from retrieval.instants import current_instant, to_datetime
from retrieval.memory import Memory
from retrieval.open_store import OpenStore
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.validation import check_name
from retrieval.write.entries import Entry, read_items
from retrieval.write.transcripts import new_turns, read_transcript
from retrieval.write.writer import Writer


@retried
def unseen_turns(store: OpenStore, scope: str, messages: Any, session: str) -> list[Memory]:
    session, transcript, now = (
        check_name(session, "session"),
        read_transcript(messages),
        current_instant(),
    )
    with store.database.reading() as db:
        turns = new_turns(ScopeReader(db, scope), session, transcript, now)
    return [
        Memory(
            one.text,
            id=one.id,
            scope=scope,
            timestamp=to_datetime(one.timestamp or now),
            speaker=one.speaker,
            session=session,
        )
        for one in turns
    ]


def observe(
    store: OpenStore, scope: str, messages: Any, session: str, facts: Iterable[Item]
) -> list[str]:
    session, transcript, now = (
        check_name(session, "session"),
        read_transcript(messages),
        current_instant(),
    )
    drawn = read_items(facts, scope, None, store.zone, now)

    def plan(reader: ScopeReader) -> list[Entry]:
        records = new_turns(reader, session, transcript, now)
        turns = [Entry(scope, one, f"the turn {one.id!r}") for one in records]
        ids = [one.id for one in records]
        # With no new turn, this call is a repeat, and its facts were stored the first time.
        return [*turns, *(_derived(fact, ids) for fact in drawn)] if turns else []

    return [entry.record.id for entry in Writer(store).put_planned(scope, plan)]


def _derived(fact: Entry, turns: Sequence[str]) -> Entry:
    """A fact rests on all the new turns, unless it names some of them itself."""
    sources = fact.record.sources
    if set(sources).isdisjoint(turns):
        sources = (*sources, *turns)
    listed = json.dumps(sources, ensure_ascii=False, separators=(",", ":"))
    return fact._replace(record=fact.record._replace(derived_from=listed))
