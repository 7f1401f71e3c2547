"""Slack's export: CHANNEL/DAY.json, with the names of users and channels one folder up."""

import re
from contextlib import suppress
from functools import cached_property

from retrieval.formats.chats import NOTICE, Chat
from retrieval.formats.input_files import InputFile
from retrieval.formats.json_stream import read_json
from retrieval.formats.parsed import Found, Items, Object, Remark, Skipped, UnreadableError
from retrieval.formats.reader import Reader, paragraphs
from retrieval.formats.values import as_name, as_object, first_text, objects

_CHANNELS = ("channels.json", "groups.json", "mpims.json", "dms.json")
_USERS = ("users.json", "org_users.json")
_LOGS = ("integration_logs.json", "canvases.json", "lists.json", "file_conversations.json")
_BROADCASTS = ("reply_broadcast", "thread_broadcast")
_SPEECH = ("", "bot_message", "file_comment", "file_share", "me_message", *_BROADCASTS)
_MARK = re.compile(r"<([@#!]|(?=[a-z][a-z0-9+.-]*:))([^<>|]+)(?:\|([^<>]*))?>")
# Older exports announce a file in the text, before any caption.
_UPLOAD = re.compile(r"\A<@[^<>]+> (?:uploaded|shared) a file: <[^<>]+>(?: and commented: )?")
_UNNAMED = Remark("a Slack user who is not in users.json, and so goes by an id")


class Slack(Reader):
    name = "Slack export"

    @staticmethod
    def is_companion(source: InputFile) -> bool:
        return source.path.name in (*_CHANNELS, *_USERS, *_LOGS) and (
            source.files_in(source.path.parent).keys() >= {"users.json", "channels.json"}
        )

    def recognises(self, item: Object) -> bool:
        has_sender = not item.keys().isdisjoint(("user", "bot_id", "subtype"))
        return item.get("type") == "message" and "ts" in item and has_sender

    def read(self, place: str, item: Object) -> Items:
        # The record of an edit is a notice too: the message itself has the latest text.
        if first_text(item, "subtype") not in _SPEECH:
            yield Skipped(place, NOTICE)
            return
        comment = as_object(item.get("comment"))
        user = first_text(item, "user") or first_text(comment, "user")
        person = self._names(_USERS).get(user) or _name({"profile": item.get("user_profile")})
        name = person or first_text(item, "username") or _name(as_object(item.get("bot_profile")))
        name = name or "Slackbot" * (user == "USLACKBOT")
        text = first_text(comment, "comment") or first_text(item, "text")
        attached = objects(item.get("attachments"))
        text = text or paragraphs(*(first_text(one, "text", "fallback") for one in attached))
        text = _MARK.sub(self._spelt_out, _UPLOAD.sub("", text))
        text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        key, thread = str(item["ts"]), first_text(item, "thread_ts")
        # The digits after the second only tell messages apart.
        time, remarks = key.partition(".")[0], [_UNNAMED] if user and not name else []
        chat, speaker = self._chat, name or user
        yield chat.message(place, speaker, text, time, key=key, remarks=remarks, thread=thread)

    @cached_property
    def _chat(self) -> Chat:
        """A channel goes by its id, which lasts when it is renamed."""
        folder = self.file.source.path.parent.name or self.file.source.path.stem
        channel = self._names(_CHANNELS).get(f"#{folder}", folder)
        return Chat(self.file.times, f"slack:{channel}", folder)

    def _spelt_out(self, mark: re.Match[str]) -> str:
        sign, target, label = mark[1], mark[2], mark[3] or ""
        if sign in ("@", "#"):
            name = self._names(_USERS if sign == "@" else _CHANNELS).get(target)
            return sign + (name or label or target)
        if sign == "!":
            return label or f"@{target}"
        if label and not target.endswith(label):
            return f"{label} ({target})"
        return label or target

    def _names(self, files: tuple[str, ...]) -> dict[str, str]:
        """From id to name, and from "#name" to id. Each export's lists are read only once."""
        source = self.file.source
        above = source.files_in(source.path.parent.parent)
        if not (found := [above[name] for name in files if name in above]):
            return {}
        if found[0] not in self.file.memo:
            names = self.file.memo[found[0]] = {}
            for one in found:
                with suppress(UnreadableError):
                    for row in read_json(one, self.file.options.encoding):
                        if isinstance(row, Found) and (name := _name(row.fields)):
                            own_id = as_name(row.fields.get("id"))
                            names |= {own_id: name, f"#{name}": own_id} if own_id else {}
        return self.file.memo[found[0]]


def _name(value: Object) -> str:
    profile = value.get("profile")
    full = first_text(value, "real_name") or first_text(profile, "real_name", "display_name")
    return full or first_text(value, "name") or first_text(profile, "name")
