"""The exports of chat apps that give each chat as a JSON object with its "messages"."""

import re

from retrieval.core.validation import MAX_NESTING
from retrieval.formats.chats import NO_MESSAGES, NOTICE, Chat
from retrieval.formats.json_stream import CHAT_SECTIONS
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import Reader, fingerprint, paragraphs
from retrieval.formats.values import as_list, as_name, as_object, first_object, first_text, objects

# Where Telegram has the words of formatted text, a poll, a to-do list or a rich message.
_WORDS = ("title", "question", "text", "caption", "blocks", "items", "answers", "rows", "cells")
# Discord's exporter writes the kinds that it cannot name as numbers. 20 and 23 answer a command.
_SPEECH = ("", "Default", "Reply", "ChatInputCommand", "ContextMenuCommand", "0", "19", "20", "23")
_MENTION = re.compile("<@!?([0-9]+)>")

_NOTICE_KINDS = ("Call", "Subscribe", "Unsubscribe", "placeholder")
# Meta's newer downloads mark notices only by their wording, which follows the name of who acted.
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


class Telegram(Reader):
    """Telegram Desktop's result.json, of one chat or of a whole account."""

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
            at = f"{place}, message {key}"
            if message.get("type") == "service":
                yield Skipped(at, NOTICE)
                continue
            others = (_words(message.get(one)) for one in ("rich_message", "poll", "todo_list"))
            text = _words(message.get("text")) or "".join(others)
            # "date" is in the exporter's zone, which the file does not name.
            time = message.get("date_unixtime") or message.get("date")
            links = [one["href"] for one in objects(message.get("text")) if one.get("href")]
            speaker, origin = first_text(message, "from"), first_text(message, "forwarded_from")
            yield chat.message(at, speaker, text, time, key=key, forwarded_from=origin, links=links)


def _is_chat(item: Object) -> bool:
    first = first_object(item.get("messages"))
    # Older exports have no "date_unixtime".
    is_old = first.get("type") in ("message", "service") and first.keys() >= {"id", "date", "text"}
    return "date_unixtime" in first or (is_old and not first.keys().isdisjoint(("from", "actor")))


def _chats(item: Object) -> list[Object]:
    return [one for key in CHAT_SECTIONS for one in objects(as_object(item.get(key)).get("list"))]


def _words(value: object, between: str = "", depth: int = 0) -> str:
    """The pieces of one text are joined with nothing between, and anything else by lines."""
    if isinstance(value, str) or depth > MAX_NESTING:
        return value if isinstance(value, str) else ""
    if isinstance(value, dict):
        joints = {key: "" if key in _WORDS[:3] else "\n" for key in _WORDS if key in value}
        parts = [_words(value[key], joint, depth + 1) for key, joint in joints.items()]
        return "\n".join(filter(None, parts))
    return between.join(filter(None, (_words(one, between, depth + 1) for one in as_list(value))))


class Discord(Reader):
    """DiscordChatExporter's JSON: a file for each channel or thread, or several for a long one."""

    name = "Discord export"
    reads_parts = True

    def recognises(self, item: Object) -> bool:
        return "guild" in item and "channel" in item and isinstance(item.get("messages"), list)

    def read(self, place: str, item: Object) -> Items:
        channel = as_object(item["channel"])
        title = first_text(channel, "name")
        chat = Chat(self.file.times, f"discord:{as_name(channel.get('id')) or title}", title)
        if not item["messages"]:
            yield Skipped(place, NO_MESSAGES)
        for message in objects(item["messages"]):
            key = as_name(message.get("id"))
            at = f"{place}, message {key}"
            if as_name(message.get("type")) in _SPEECH:
                speaker, time = _nickname(message.get("author")), message.get("timestamp")
                yield chat.message(at, speaker, _content(message), time, key=key)
            else:
                yield Skipped(at, NOTICE)


def _nickname(user: object) -> str:
    return first_text(user, "nickname", "name")


def _content(message: Object) -> str:
    forwarded = first_text(message.get("forwardedMessage"), "content")
    text = paragraphs(first_text(message, "content"), forwarded)
    # Bots often say everything in an embed. Beside a text, an embed only previews a link.
    text = text or paragraphs(*map(_embedded, objects(message.get("embeds"))))
    names = {as_name(one.get("id")): _nickname(one) for one in objects(message.get("mentions"))}
    return _MENTION.sub(lambda mark: f"@{names[mark[1]]}" if mark[1] in names else mark[0], text)


def _embedded(embed: Object) -> str:
    fields = objects(embed.get("fields"))
    lines = [first_text(embed, "title"), first_text(embed, "description")]
    lines += [f"{first_text(one, 'name')}: {first_text(one, 'value')}" for one in fields]
    return "\n".join(filter(None, lines))


class Messenger(Reader):
    """Meta's downloads of Messenger and Instagram chats, and Messenger's own of encrypted ones."""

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
            at = f"{place}, message {number}"
            speaker = _repaired(message, "sender_name") or first_text(message, "senderName")
            text = _repaired(message, "content") or first_text(message, "text")
            text = text or first_text(message.get("share"), "link")
            if _is_notice(message, speaker, text):
                yield Skipped(at, NOTICE)
                continue
            time = message.get("timestamp_ms") or message.get("timestamp")
            # The key leaves out the text, so that an edited message replaces its old self.
            key = chat.numbered(time, speaker) if text.strip() else ""
            yield chat.message(at, speaker, text, time, key=key)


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
