"""A prompt for a conversation that keeps its earlier prompts, as a coding agent's does."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from retrieval.api import Occasion
from retrieval.context.builder import lay_out
from retrieval.context.findings import find
from retrieval.context.prompt import Prompt
from retrieval.core.memory import Memory
from retrieval.core.results import Finding
from retrieval.engine import read
from retrieval.engine.open_store import OpenStore
from retrieval.search.request import Request
from retrieval.store import given
from retrieval.store.items import ROLES
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import InDoubt, Interrupted, interruptible, retried
from retrieval.text.sentences import split_sentences
from retrieval.text.traits import is_small_talk

_EARLIER = 2
_LOOK_BACK = 20
_RECAP_CHARACTERS = 500


def brief(
    store: OpenStore,
    turn: str,
    occasion: Occasion,
    session: str,
    request: Request,
    budget: int,
    mask_secrets: bool,
) -> str:
    """`request` leaves out the session's own turns. The text leaves out what it has had already."""
    own, query = request.scopes[0], turn and _with_earlier(store, request.scopes[0], session, turn)
    findings = find(store, query, request, mask_secrets)
    if occasion == "start":
        findings = findings._replace(found=_left_off(store, own, session))
    style = {"zone": store.zone, "own_scope": own, "mask_secrets": mask_secrets}
    prompt = lay_out(findings, budget, len, None, **style)
    # A conversation that was compacted has lost its earlier prompts.
    is_afresh = occasion == "compact"
    had = {} if is_afresh else _had(store, request.scopes, session)
    new = _keep_new(prompt, had)
    if (new or is_afresh) and not store.read_only:
        _note(store, request.scopes, session, new, is_afresh)
    return prompt.text


@retried
def _with_earlier(store: OpenStore, scope: str, session: str, turn: str) -> list[Any]:
    """An event has only the turn, and "do that for the other table" needs those before it."""
    with store.database.reading() as db:
        earlier = [one.record for one in ScopeReader(db, scope).in_session(session, _EARLIER)]
    said = [{"role": one.speaker, "content": one.text} for one in earlier if one.speaker in ROLES]
    return [*said, {"role": "user", "content": turn}]


def _left_off(store: OpenStore, scope: str, session: str) -> list[Finding]:
    """Of the latest other conversation, the last request that was not thanks, and its reply."""
    where = {"speaker": {"$in": [*ROLES]}, "session": {"$nin": [None, session]}}
    latest = read.memories(store, scope, where, _LOOK_BACK, 0, newest_first=True)
    turns = read.visible(
        store, scope, [str(o.id) for o in latest if o.session == latest[0].session]
    )
    reply: list[Memory] = []
    for one in turns:
        if one.speaker != "user":
            reply = reply or [one]
        elif is_small_talk(one.text):
            reply = []
        else:
            return [Finding(said, 1, [(0, _opening(said.text), 1)]) for said in (one, *reply)]
    return []


def _opening(text: str) -> int:
    ends = [end for _, end in split_sentences(text[: 2 * _RECAP_CHARACTERS])]
    return max(end for end in ends if end <= max(_RECAP_CHARACTERS, ends[0]))


def _keep_new(
    prompt: Prompt, had: Mapping[given.Key, Collection[int]]
) -> dict[given.Key, set[int]]:
    """Drop each entry whose sentences were all given before, and return those of the others."""
    new = {}
    for memory in prompt.memories:
        key = str(memory.scope), str(memory.id)
        ends = {
            (start + end) % given.PLACES
            for start, to in prompt.parts(memory)
            for _, end in split_sentences(memory.text[start:to])
        }
        if ends := ends.difference(had.get(key, ())):
            new[key] = ends
        else:
            prompt.drop(memory)
    return new


@retried
def _had(store: OpenStore, scopes: Sequence[str], session: str) -> dict[given.Key, set[int]]:
    with store.database.reading(scopes) as db:
        found = (given.read(ScopeReader(db, name), session) for name in scopes)
        return {key: ends for own in found for key, ends in own.items()}


@interruptible
def _note(
    store: OpenStore,
    scopes: Sequence[str],
    session: str,
    new: Mapping[given.Key, set[int]],
    is_afresh: bool,
) -> None:
    # A line that is given twice after an outage matters less than a failed prompt.
    with suppress(Interrupted, InDoubt), store.database.writing(names := sorted(scopes)) as db:
        for name in names:
            given.write(ScopeReader(db, name), session, new, is_afresh)
