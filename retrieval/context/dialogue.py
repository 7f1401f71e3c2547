"""Which turns of a conversation lean on the one before them."""

import re
from collections.abc import Sequence

from retrieval.core.memory import Memory
from retrieval.query.messages import Conversation, Message
from retrieval.text.terms import terms
from retrieval.text.traits import asks, is_small_talk, read_traits

_ASSENT = re.compile(
    r"\W*(yes|yeah|yep|yup|sure|ok|okay|alright|please|go ahead|do it|sounds (good|great))\b",
    re.IGNORECASE,
)
_STAND_INS = frozenset(terms("one ones thing stuff"))
_LONGEST_BARE_TURN = 100
_SHORT_REPLY = 40
_FAREWELL = re.compile(r"\b(bye|goodbye|later|night)\b|^\W*ok(ay)?\W+thank", re.IGNORECASE)


def what_to_search(asked: Conversation, recent: Sequence[Message]) -> Conversation | None:
    """None for small talk. A turn with no subject of its own takes that of the one before it."""
    turn = asked.turn
    if len(recent) < 2 or _has_subject(turn):
        return None if is_small_talk(turn) else asked
    accepts = _ASSENT.match(turn) and not _FAREWELL.search(turn) and asks(recent[1].text)
    if is_small_talk(turn) and not accepts:
        return None
    return Conversation(asked.earlier[0], asked.earlier[1:])


def leans_on(reply: Memory, question: Memory) -> bool:
    """Whether a reply is too short to make sense without the question before it."""
    return len(reply.text) <= _SHORT_REPLY and not (
        reply.speaker and reply.speaker == question.speaker
    )


def _has_subject(turn: str) -> bool:
    """False for "yes please, go ahead" and for "and that one?", but not for "who am I?"."""
    if len(turn) > _LONGEST_BARE_TURN or read_traits(turn).first_person:
        return True
    rest = turn
    while found := _ASSENT.match(rest):
        rest = rest[found.end() :]
    return not (is_small_talk(rest) or _STAND_INS.issuperset(terms(rest)))
