"""DiscordChatExporter's JSON: a file for each channel or thread, or several for a long one."""

import re

from retrieval.formats.chats import NO_MESSAGES, NOTICE, Chat
from retrieval.formats.parsed import Items, Object, Skipped
from retrieval.formats.reader import Reader
from retrieval.formats.values import as_name, as_object, first_text, objects, paragraphs

# The exporter writes the kinds that it has no name for as numbers. 20 and 23 answer a command.
_SPEECH = ("", "Default", "Reply", "ChatInputCommand", "ContextMenuCommand", "0", "19", "20", "23")
_MENTION = re.compile("<@!?([0-9]+)>")


class Discord(Reader):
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
            own_place = f"{place}, message {key}"
            if as_name(message.get("type")) in _SPEECH:
                speaker, time = _name(message.get("author")), message.get("timestamp")
                yield chat.message(own_place, speaker, _text(message), time, key=key)
            else:
                yield Skipped(own_place, NOTICE)


def _name(user: object) -> str:
    return first_text(user, "nickname", "name")


def _text(message: Object) -> str:
    forwarded = first_text(message.get("forwardedMessage"), "content")
    text = paragraphs(first_text(message, "content"), forwarded)
    # Bots often say everything in an embed. Beside a text, an embed only previews a link.
    text = text or paragraphs(*map(_embedded, objects(message.get("embeds"))))
    names = {as_name(one.get("id")): _name(one) for one in objects(message.get("mentions"))}
    return _MENTION.sub(lambda mark: f"@{names[mark[1]]}" if mark[1] in names else mark[0], text)


def _embedded(embed: Object) -> str:
    fields = objects(embed.get("fields"))
    lines = [first_text(embed, "title"), first_text(embed, "description")]
    lines += [f"{first_text(one, 'name')}: {first_text(one, 'value')}" for one in fields]
    return "\n".join(filter(None, lines))
