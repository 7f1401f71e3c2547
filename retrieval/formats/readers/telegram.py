"""Telegram Desktop's result.json, of one chat or of a whole account."""

from retrieval.core.validation import MAX_NESTING
from retrieval.formats.chats import NO_MESSAGES, NOTICE, Chat
from retrieval.formats.json_stream import CHAT_SECTIONS
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_list, as_name, as_object, first_object, first_text, objects

# Where a piece of formatted text, a poll, a to-do list or a rich message has its words.
_WORDS = ("title", "question", "text", "caption", "blocks", "items", "answers", "rows", "cells")


class Telegram(Reader):
    name = "Telegram export"
    reads_parts = True

    def recognises(self, item: Object) -> bool:
        is_account = "about" in item and "personal_information" in item
        return is_account or _is_chat(item) or any(map(_is_chat, _chats(item)))

    def read(self, place: str, item: Object) -> Items:
        if "messages" in item:
            yield from self._read_chat(place, item)
            return
        yield Skipped(place, "the details of an account")
        for number, chat in enumerate(_chats(item), 1):
            yield from self._read_chat(f"{place}, chat {number}", chat)

    def _read_chat(self, place: str, item: Object) -> Items:
        title = first_text(item, "name")
        chat = Chat(self.file.times, f"telegram:{as_name(item.get('id')) or title}", title)
        if not (messages := objects(item.get("messages"))):
            yield Skipped(place, NO_MESSAGES)
        for message in messages:
            key = as_name(message.get("id"))
            own_place = f"{place}, message {key}"
            if message.get("type") == "service":
                yield Skipped(own_place, NOTICE)
                continue
            others = (_text(message.get(one)) for one in ("rich_message", "poll", "todo_list"))
            yield chat.message(
                own_place,
                first_text(message, "from"),
                _text(message.get("text")) or "".join(others),
                # "date" is in the exporter's zone, which the file does not name.
                message.get("date_unixtime") or message.get("date"),
                key=key,
                forwarded_from=first_text(message, "forwarded_from"),
                links=[one["href"] for one in objects(message.get("text")) if one.get("href")],
            )


def _is_chat(item: Object) -> bool:
    first = first_object(item.get("messages"))
    # Older exports have no "date_unixtime".
    is_old = first.get("type") in ("message", "service") and first.keys() >= {"id", "date", "text"}
    return "date_unixtime" in first or (is_old and not first.keys().isdisjoint(("from", "actor")))


def _chats(item: Object) -> list[Object]:
    return [one for key in CHAT_SECTIONS for one in objects(as_object(item.get(key)).get("list"))]


def _text(value: object, between: str = "", depth: int = 0) -> str:
    """The pieces of one text are joined with nothing between, and anything else by lines."""
    if isinstance(value, str) or depth > MAX_NESTING:
        return value if isinstance(value, str) else ""
    if isinstance(value, dict):
        joints = {key: "" if key in _WORDS[:3] else "\n" for key in _WORDS if key in value}
        parts = [_text(value[key], joint, depth + 1) for key, joint in joints.items()]
        return "\n".join(filter(None, parts))
    return between.join(filter(None, (_text(one, between, depth + 1) for one in as_list(value))))
