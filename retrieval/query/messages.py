"""Read a conversation, in the shapes that chat APIs and LangChain use."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, cast

from retrieval.core.validation import check_text, suggest

MAX_QUERY_CHARACTERS = 200_000
EARLIER_MESSAGES = 6
"""How many messages before the turn a search reads."""

QueryLike = str | Sequence[Any]
"""A text, or a list of messages of which the last is the turn."""
Role = Literal["user", "assistant"]

# None marks a role whose messages are ignored.
_ROLES: dict[str, Role | None] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function", "reasoning")),
}
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_ABSENT = object()
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Message(NamedTuple):
    role: Role
    text: str


class Conversation(NamedTuple):
    turn: str
    earlier: tuple[str, ...] = ()
    """The texts before the turn, newest first."""


def read_conversation(query: object) -> Conversation:
    """Only the last few messages are looked at, so a long transcript costs no more."""
    if isinstance(query, str):
        return Conversation(check_text(query, "query", MAX_QUERY_CHARACTERS))
    if not _is_list(query):
        raise TypeError(
            f"query must be a string or a list of messages, not {type(query).__name__}."
        )
    turn, *earlier = [one.text for one in recent_messages(query)] or [""]
    return Conversation(turn, tuple(earlier))


def recent_messages(query: object) -> list[Message]:
    """Those that a search reads, newest first. A plain text is no message."""
    recent = () if isinstance(query, str) else islice(newest_first(query), 1 + EARLIER_MESSAGES)
    return [Message(role, searchable(text)) for role, text in recent]


def searchable(text: str) -> str:
    """A stray byte or a huge paste must not fail a chat. People ask at the start or at the end."""
    if len(text) > MAX_QUERY_CHARACTERS:
        text = text[: MAX_QUERY_CHARACTERS // 2] + text[-MAX_QUERY_CHARACTERS // 2 :]
    return text if text.isascii() and "\0" not in text else _NOT_TEXT.sub("\ufffd", text)


def as_turn(query: QueryLike) -> QueryLike:
    """For `context`, a plain text is also something that was said in a chat."""
    return searchable(query) if isinstance(query, str) else query


def newest_first(messages: Any) -> Iterator[Message]:
    """What the user and the assistant said. Other roles, and messages without text, are skipped."""
    for position in reversed(range(len(check_list(messages)))):
        if message := read_message(messages[position], position):
            yield message


def check_list(messages: Any) -> Sequence[Any]:
    if not _is_list(messages):
        raise TypeError(f"messages must be a list of messages, not {type(messages).__name__}.")
    return cast(Sequence[Any], messages)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def field_of(item: object, name: str, default: object = None) -> Any:
    # A dict is named first because it is quicker to recognise than any other Mapping.
    if isinstance(item, (dict, Mapping)):
        return item.get(name, default)
    return getattr(item, name, default)


def read_message(message: object, position: int) -> Message | None:
    # `observe` reads thousands of messages on every turn, and nearly all have the plainest shape.
    if type(message) is dict and (role := message.get("role")) in ("user", "assistant"):
        content = message.get("content")
        if type(content) is str:
            return Message(role, content) if content and not content.isspace() else None
    name = field_of(message, "role") or field_of(message, "type")
    if not isinstance(name, str):
        raise TypeError(
            f'Message {position} ({type(message).__name__}) has no role. Write {{"role": "user", '
            '"content": ...}. To search for several texts, use search_many().'
        )
    # LangChain calls a streamed reply "AIMessageChunk". OpenAI lists tool calls beside messages.
    name = name.lower().removesuffix("messagechunk")
    if name.endswith(("_call", "_call_output")):
        return None
    if name not in _ROLES:
        raise ValueError(
            f"Message {position} has the unknown role {name[:40]!r}. {suggest(name, _ROLES)}"
        )
    role, content = _ROLES[name], field_of(message, "content", _ABSENT)
    if role is None or content is None:
        return None
    if content is _ABSENT:
        if field_of(message, "tool_calls") or field_of(message, "function_call"):
            return None
        raise ValueError(f"Message {position} has no content.")
    if not isinstance(content, str):
        if not _is_list(content):
            raise TypeError(
                f"Message {position} must have a string or a list of parts as its content, "
                f"not {type(content).__name__}."
            )
        content = "\n".join(filter(None, map(_text_of, content)))
    return Message(role, content) if content.strip() else None


def _text_of(part: object) -> str:
    if isinstance(part, str):
        return part
    text = field_of(part, "text")
    return text if isinstance(text, str) and field_of(part, "type") in _TEXT_PARTS else ""
