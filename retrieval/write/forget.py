"""Work out what goes with a memory that is deleted, and erase it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from retrieval.core.memory import Memory, Stored, as_json
from retrieval.core.validation import check_flag
from retrieval.engine.open_store import OpenStore
from retrieval.store import items, links
from retrieval.store.items import ASSISTANT, ROLES, USER, State
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.store.scope_writer import ScopeWriter
from retrieval.text.traits import read_traits
from retrieval.write.drafts import redraft
from retrieval.write.writer import Writer

_ALL = 2**62
_MOST_ASKED = 3
"""How many of the user's messages in a row one reply is taken to answer."""

Select = Callable[[ScopeReader], Sequence[str]]
"""It gives the ids to delete, and runs inside the write's transaction."""


class _Turn(NamedTuple):
    order: tuple[int, int]
    serial: int
    role: int
    stored: Stored | None
    """None if it was deleted. It still parts the exchanges on either side of it."""


def delete(store: OpenStore, scope: str, select: Select, exchange: bool, keep_derived: bool) -> int:
    check_flag(exchange, "exchange")
    check_flag(keep_derived, "keep_derived")

    def erase(writer: ScopeWriter) -> int:
        ids = _with_exchanges(writer, select(writer)) if exchange else set(select(writer))
        if keep_derived:
            _unlink(writer, ids)
        return writer.delete(ids)

    return Writer(store).remove(scope, erase)


@retried
def exchanges(store: OpenStore, name: str, ids: Sequence[str]) -> list[Memory]:
    with store.database.reading() as db:
        doomed = _with_exchanges(scope := ScopeReader(db, name), ids)
        found = scope.by_id(doomed | links.derived_from(scope, doomed, spared=()))
    return [one.to_memory(name) for one in sorted(found.values(), key=lambda one: one.serial)]


def _unlink(writer: ScopeWriter, doomed: set[str]) -> None:
    """What was derived from these now stands on its own."""
    derived, drafts = writer.by_id(links.derived_from(writer, doomed, spared=doomed)), []
    for stored in derived.values():
        sources = as_json([name for name in stored.record.sources if name not in doomed])
        # With a speaker and a session, and no source, a fact would pass for a turn.
        session = stored.record.session if sources or not stored.record.speaker else None
        record = stored.record._replace(derived_from=sources, session=session)
        drafts.append(redraft(stored, record))
    writer.put(drafts, derived)


def _with_exchanges(scope: ScopeReader, ids: Sequence[str]) -> set[str]:
    """These, the turns that they were drawn from, and the whole exchange of every such turn."""
    chosen = scope.by_id(ids).values()
    drawn_from = scope.by_id(name for one in chosen for name in one.record.sources).values()
    by_session: dict[str, set[str]] = defaultdict(set)
    for stored in (*chosen, *drawn_from):
        if _is_turn(stored):
            by_session[stored.record.session or ""].add(stored.record.id)
    doomed = {*ids, *(one.record.id for one in drawn_from if one.record.speaker in ROLES)}
    for session, wanted in by_session.items():
        turns = _turns(scope, session)
        groups: dict[str, list[list[str]]] = defaultdict(list)
        for group in _groups(turns):
            for name in group:
                groups[name].append(group)
        # An earlier version of a turn says much the same, and has an exchange of its own.
        earlier = {t.stored.record.id: t.stored.record.supersedes for t in turns if t.stored}
        while wanted:
            together = {name := wanted.pop()}.union(*groups[name])
            doomed |= together
            wanted.update({earlier.pop(one, None) or "" for one in together} & earlier.keys())
    return doomed


def _is_turn(stored: Stored) -> bool:
    record = stored.record
    return bool(record.session and record.speaker and not record.derived_from)


def _turns(scope: ScopeReader, session: str) -> list[_Turn]:
    """In the order in which they were taken, but a regenerated reply is with its question."""
    turns: dict[int, _Turn] = {}
    order: dict[int, tuple[int, int]] = {}
    asked: dict[int, tuple[int, int]] = {}
    for item in items.having(scope, "session", [items.key_of(session)]):
        own = item.time, item.serial
        if item.source == items.OBSERVED and item.role == USER:
            asked[item.place] = own
        is_reply = item.source == items.OBSERVED and item.role == ASSISTANT
        order.setdefault(item.serial, asked.get(item.place - 1, own) if is_reply else own)
        if item.state >= State.DELETED and item.role:
            turns[item.serial] = _Turn(order[item.serial], item.serial, item.role, None)
    for one in filter(_is_turn, scope.in_session(session, _ALL)):
        own = order.get(one.serial, (one.record.time, one.serial))
        turns[one.serial] = _Turn(own, one.serial, ROLES.get(one.record.speaker or "", 0), one)
    return sorted(turns.values())


def _groups(turns: Sequence[_Turn]) -> Iterator[list[str]]:
    """With an assistant, an exchange is what the user said and all that was said in reply.

    Between people it is less plain, so only a question and the answer just after it count.
    """
    runs = [(role, list(run)) for role, run in groupby(turns, lambda one: one.role)]
    for (role, asked), (next_role, replies) in pairwise(runs):
        if (role, next_role) == (USER, ASSISTANT):
            yield [one.stored.record.id for one in asked[-_MOST_ASKED:] + replies if one.stored]
    for first, second in pairwise(one.stored.record for one in turns if one.stored):
        speakers = {first.speaker, second.speaker}
        if len(speakers) > 1 and speakers - {*ROLES} and read_traits(first.text[-200:]).asks:
            yield [first.id, second.id]
