"""Meta's downloads of Messenger and Instagram chats, and Messenger's own of encrypted ones."""

import re

from retrieval.formats.chats import NOTICE, Chat
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_list, fingerprint, first_object, first_text, objects

_NOTICE_KINDS = ("Call", "Subscribe", "Unsubscribe", "placeholder")
# Newer downloads mark notices only by their wording, which follows the name of who acted.
_NOTICE = re.compile(
    r"(?:sent (?:an attachment|a (?:photo|video|sticker|GIF|link|voice message|live location))"
    r"|unsent a message|(?:left|created) the group|(?:un)?pinned a message|named the group .+"
    r"|(?:added|removed) .+ (?:to|from) the group|changed the (?:group photo|theme to .+)"
    r"|(?:started|joined) (?:an? |the )(?:video |audio )?(?:call|chat)"
    r"|set (?:the|your|his own|her own|their own) nickname .+)\.|reacted \S+ to your message ?"
)
_WHOLE_NOTICE = re.compile(
    r"Reacted \S+ to your message ?|Liked a message|The (?:video )?(?:call|chat) ended\."
    r"|You are now connected on Messenger\.?"
)
_LONGEST_NOTICE = 300


class Messenger(Reader):
    name = "Messenger export"

    def recognises(self, item: Object) -> bool:
        first = first_object(item.get("messages"))
        is_thread = "participants" in item or "thread_path" in item
        return first.keys() >= {"sender_name", "timestamp_ms"} or (
            is_thread and not first.keys().isdisjoint(("sender_name", "senderName", "timestamp_ms"))
        )

    def read(self, place: str, item: Object) -> Items:
        title = _repaired(item, "title") or first_text(item, "threadName")
        # The path's start changes when a thread is archived.
        thread = _repaired(item, "thread_path").rpartition("/")[2]
        thread = thread or fingerprint([title, as_list(item.get("participants"))])
        chat = Chat(self.file.times, f"messenger:{thread}", title)
        numbered = list(enumerate(objects(item["messages"]), 1))
        is_newest_first = "senderName" not in numbered[0][1]
        ordered = numbered[::-1] if is_newest_first else numbered
        for number, message in sorted(ordered, key=lambda one: _time(one[1])):
            own_place = f"{place}, message {number}"
            speaker = _repaired(message, "sender_name") or first_text(message, "senderName")
            text = _repaired(message, "content") or first_text(message, "text")
            text = text or first_text(message.get("share"), "link")
            if _is_notice(message, speaker, text):
                yield Skipped(own_place, NOTICE)
                continue
            time = message.get("timestamp_ms") or message.get("timestamp")
            # The key leaves out the text, so that an edited message replaces its old self.
            key = chat.numbered(time, speaker) if text.strip() else ""
            yield chat.message(own_place, speaker, text, time, key=key)


def _time(message: Object) -> float:
    time = message.get("timestamp_ms") or message.get("timestamp")
    return time if isinstance(time, int | float) else 0


def _is_notice(message: Object, speaker: str, text: str) -> bool:
    is_unsent = message.get("is_unsent") or message.get("isUnsent")
    if is_unsent or "call_duration" in message or message.get("type") in _NOTICE_KINDS:
        return True
    if len(text) > _LONGEST_NOTICE:
        return False
    actors = (f"{speaker} ", f"{speaker.partition(' ')[0]} ", "You ")
    deeds = (text.removeprefix(actor) for actor in actors if text.startswith(actor))
    return bool(_WHOLE_NOTICE.fullmatch(text)) or any(map(_NOTICE.fullmatch, deeds))


def _repaired(value: Object, key: str) -> str:
    """Meta writes each byte of UTF-8 as a character of its own."""
    text = first_text(value, key)
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
