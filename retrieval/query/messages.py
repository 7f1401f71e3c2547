"""Read a conversation, in the shapes that chat APIs and agent frameworks use."""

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
    **dict.fromkeys(("user", "human", "request"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "response"), "assistant"),
    **dict.fromkeys(("system", "developer", "tool", "function", "reasoning")),
}
_TEXT_PARTS = (None, "text", "input_text", "output_text", "user-prompt")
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
        kind = type(query).__name__
        raise TypeError(f"query must be a string or a list of messages, not {kind}.")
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
    name, content = _role_and_content(message)
    if not isinstance(name, str):
        raise TypeError(
            f'Message {position} ({type(message).__name__}) has no role. Write {{"role": "user", '
            '"content": ...}. To search for several texts, use search_many().'
        )
    # LangChain calls a streamed reply "AIMessageChunk".
    if (name := name.lower().removesuffix("messagechunk")) not in _ROLES:
        hint = suggest(name, _ROLES)
        raise ValueError(f"Message {position} has the unknown role {name[:40]!r}. {hint}")
    if (role := _ROLES[name]) is None or content is None:
        return None
    if content is _ABSENT:
        if field_of(message, "tool_calls") or field_of(message, "function_call"):
            return None
        raise ValueError(f"Message {position} has no content.")
    if not _is_content(content):
        raise TypeError(
            f"Message {position} must have a string or a list of parts as its content, "
            f"not {type(content).__name__}."
        )
    return Message(role, text) if (text := _text_of(content)).strip() else None


def _role_and_content(message: object) -> tuple[Any, Any]:
    """An item that is not speech counts as a tool's."""
    if type(message) in (tuple, list) and len(pair := cast(Any, message)) == 2:
        return pair[0], pair[1]
    # The Agents SDK wraps the items of a run.
    message = field_of(message, "raw_item") or message
    role, content = field_of(message, "role"), field_of(message, "content", _ABSENT)
    if not role and (author := field_of(message, "author")) and not _is_content(content):
        # In ADK, the author of a reply is an agent's name, and a partial reply is sent again whole.
        said = None if field_of(message, "partial") else field_of(content, "parts")
        return "user" if author == "user" else "assistant", said
    if content in (_ABSENT, None, ""):
        parts = (field_of(message, name, _ABSENT) for name in ("parts", "blocks"))
        content = next((one for one in parts if one is not _ABSENT), content)
    if role or not isinstance(kind := field_of(message, "type") or field_of(message, "kind"), str):
        return role, content
    # OpenAI lists dozens of other types of item beside messages.
    is_other = kind.lower() not in _ROLES and content in (_ABSENT, None, "")
    return "tool" if is_other or kind.endswith(("_call", "_call_output")) else kind, content


def _is_content(value: object) -> bool:
    return isinstance(value, str) or _is_list(value)


def _text_of(part: Any) -> str:
    if isinstance(part, str):
        return part
    if _is_list(part):
        return "\n".join(filter(None, (_text_of(one) for one in part if not _is_list(one))))
    if isinstance(kind := field_of(part, "part_kind"), str):
        # Pydantic AI's prompt may be a list of texts and pictures.
        return _text_of(field_of(part, "content")) if kind in _TEXT_PARTS else ""
    text, kind = field_of(part, "text"), field_of(part, "type") or field_of(part, "block_type")
    is_said = isinstance(text, str) and kind in _TEXT_PARTS and not field_of(part, "thought")
    return text if is_said else ""
