"""ChatGPT's and Claude's exports, and OpenAI-style messages.

The layouts come from public descriptions, so any part may be missing or of another type.
"""

import json
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from retrieval.formats.items import AmbiguousError, Found, Skipped
from retrieval.formats.times import TimeReader

_Object = dict[str, Any]
_NOT_SPOKEN = ("system", "developer", "tool", "function")
_TEXT_BLOCKS = (None, "text", "input_text", "output_text", "audio_transcription")
_TEXT_CONTENTS = (None, "text", "multimodal_text", "code")
_TIME_KEYS = ("create_time", "created_at", "timestamp")


def chat_format(value: _Object) -> str | None:
    if "mapping" in value and "text" not in value:
        return "ChatGPT export"
    if "chat_messages" in value:
        return "Claude export"
    return "chat messages" if isinstance(value.get("messages"), list) or is_message(value) else None


def is_message(value: _Object) -> bool:
    return "role" in value and "text" not in value and ("content" in value or "tool_calls" in value)


def read_conversation(found: Found, times: TimeReader) -> Iterator[Found | Skipped]:
    place, conversation = found
    if "mapping" in conversation:
        messages = _current_branch(conversation)
        nodes = _object(conversation["mapping"]).values()
        written = sum(isinstance(_object(node).get("message"), dict) for node in nodes)
        yield from [Skipped(place, "a message that was edited or regenerated")] * (
            written - len(messages)
        )
    else:
        messages = list(
            map(_object, _list(conversation.get("chat_messages") or conversation.get("messages")))
        )
    if not messages:
        yield Skipped(place, "a conversation without messages")
        return
    session = _first_text(conversation, "conversation_id", "uuid", "id") or fingerprint(
        messages[:3]
    )
    title = _first_text(conversation, "title", "name")
    said_at = _time(conversation, times, place)
    for number, message in enumerate(messages, 1):
        own_place = f"{place}, message {number}"
        speaker, text = _speaker(message), message_text(message)
        if reason := why_unusable(message):
            yield Skipped(own_place, reason)
            continue
        # A message without a time keeps its place in the conversation.
        said_at = _time(message, times, own_place) or said_at
        own_id = _first_text(message, "uuid", "id") or f"{number}-{fingerprint([speaker, text])}"
        fields = {"id": f"{session}:{own_id}", "text": text, "speaker": speaker, "session": session}
        yield Found(
            own_place, fields | {"timestamp": said_at, "metadata": title and {"title": title}}
        )


def why_unusable(message: _Object) -> str | None:
    if _speaker(message) in _NOT_SPOKEN or message.get("recipient") not in (None, "all"):
        return "a system or tool message"
    is_hidden = _object(message.get("metadata")).get("is_visually_hidden_from_conversation")
    if is_hidden or _object(message.get("content")).get("content_type") not in _TEXT_CONTENTS:
        return "a hidden message"
    return None if message_text(message).strip() else "a message without text"


def message_text(message: _Object) -> str:
    """Claude's export has the text twice, in blocks and whole."""
    content = message.get("content")
    if isinstance(content, dict):
        content = content.get("parts") or content.get("text")
    parts = [content] if isinstance(content, str) else _list(content)
    blocks = [{"text": part} if isinstance(part, str) else _object(part) for part in parts]
    texts = [_first_text(one, "text") for one in blocks if one.get("type") in _TEXT_BLOCKS]
    return "\n\n".join(filter(None, texts)) or _first_text(message, "text") or ""


def fingerprint(value: object) -> str:
    return xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def _current_branch(conversation: _Object) -> list[_Object]:
    """Editing a message forks the tree. What the user last saw ends at `current_node`."""
    nodes = {name: _object(node) for name, node in _object(conversation["mapping"]).items()}
    name = _first_text(conversation, "current_node")
    if name not in nodes:
        parents = {_first_text(node, "parent") for node in nodes.values()}
        name = next((one for one in reversed(nodes) if one not in parents), None)
    branch = []
    # Each node is taken out, so that a cycle ends the walk.
    while name is not None and (node := nodes.pop(name, None)) is not None:
        if isinstance(node.get("message"), dict):
            branch.append(node["message"] | {"id": name})
        name = _first_text(node, "parent")
    return branch[::-1]


def _speaker(message: _Object) -> str | None:
    role = _first_text(_object(message.get("author")), "role") or _first_text(
        message, "role", "sender"
    )
    return "user" if role == "human" else role


def _time(value: _Object, times: TimeReader, place: str) -> Any:
    try:
        return times.read(next((value[key] for key in _TIME_KEYS if value.get(key)), None), place)
    except AmbiguousError:
        raise
    except (ValueError, OverflowError):
        return None


def _first_text(value: _Object, *keys: str) -> str | None:
    return next(
        (value[key] for key in keys if isinstance(value.get(key), str) and value[key]), None
    )


def _object(value: object) -> _Object:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
