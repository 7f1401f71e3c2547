"""WhatsApp's exported chats. A message begins with a head, whose spelling follows the phone:

14/03/2025, 09:05 - Ann: text         (Android)
[3/14/25, 9:05:00 AM] Ann: text       (iOS)
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from functools import lru_cache
from typing import NamedTuple

from retrieval.core.validation import MAX_TEXT_CHARACTERS
from retrieval.formats.chats import NOTICE, Chat
from retrieval.formats.input_files import NOTE_SUFFIXES, InputFile
from retrieval.formats.parsed import AmbiguousError, Items, Object, Skipped
from retrieval.formats.reader import Reader, fingerprint
from retrieval.formats.times import TimeReader

_MORNING = (
    r"a\.?\s?m\.?|vorm\.|morgens|in the morning|da manhã|da madrugada|de la mañana|ÖÖ|π\.μ\."
    r"|上午|凌晨|清晨|早上|午前|오전|ص|PG|SA"
)
_AFTERNOON = (
    r"p\.?\s?m\.?|nachm\.|abends|in the afternoon|in the evening|da tarde|da noite|de la tarde"
    r"|de la noche|ÖS|μ\.μ\.|下午|傍晚|晚上|午後|오후|م|PTG|CH"
)
_HALF = f"{_MORNING}|{_AFTERNOON}|mittags|noon|中午|nachts|at night"
_HEAD = re.compile(
    r"(?P<bracket>\[)?(?P<date>\d{1,4}[-/.] ?\d{1,4}[-/.] ?\d{1,4})(?: ?г| BE)?\.?[,،]?\s"
    rf"(?:(?:klo|kl\.?|à|às|um|at)\s)?(?:(?P<before>{_HALF})\s?)?"
    r"(?P<hour>\d\d?)(?:[:.]|\sh\s)(?P<minute>\d\d)"
    r"(?:(?:[:.]|\smin\s)(?P<second>\d\d)(?:\ss)?)?"
    rf"(?:\s?(?P<after>{_HALF}))?(?(bracket)\](?:\s-|:)?|(?:(?P<dash>\s[-–])|(?(second):?|:)))\s",
    re.IGNORECASE,
)
# Vietnamese puts the time first.
_TIME_FIRST = re.compile(r"^(\[?)(\d\d?:[\d:]{2,5}(?:\s(?:SA|CH))?),?\s(\d\d?/\d\d?/\d{2,4})")
_BUDDHIST_ERA = 543
_DIRECTIONS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
_INVISIBLE = dict.fromkeys(map(ord, _DIRECTIONS))
_NAME = re.compile(r"(.{1,80}?):(?:\s|$)")
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL)\b")
_TITLE = re.compile(r"WhatsApp.{0,10}? (?:-|with|mit|con|com|avec|met) (.+?)(?: \(\d+\))?$")

# iOS puts this mark before all that the sender did not type.
_MARK = "\u200e"
_PLACEHOLDER = re.compile(
    # <Media omitted> and <attached: 1.jpg>, in any language.
    r"<(?:[^\W\d]+(?:[ '’-][^\W\d]+){1,5}|[^\x00-\x7f]+|[^<>:]{1,30}: [^<>]+\.\w{2,4} ?)>"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w+ \([^()]+\)"
    r"|.{1,200}\.\w{2,4} \((?:file attached|Datei angehängt|archivo adjunto|fichier joint"
    r"|arquivo anexado|file allegato|bestand bijgevoegd)\)"
    r"|(?:image|video|audio|sticker|GIF|document|Contact card) omitted|null"
    r"|(?:This message was deleted|You deleted this message|Missed (?:voice|video) call"
    r"|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht|Se eliminó este mensaje"
    r"|Eliminaste este mensaje|Ce message a été supprimé|Mensagem apagada)\.?"
    r"|Messages (?:and calls|to this \w+) are .{0,30}end-to-end encrypt.*"
)
_EDITED = re.compile(
    r"(?:\u200e<[^<>:]{1,60}>|<[^<>]{0,40}(?:edited|bearbeitet|edit[óa]|modifi|bewerkt)[^<>]{0,20}>)$"
)


class _Head(NamedTuple):
    day: str
    """In plain digits. Its day or its month may come first."""
    clock: time
    style: str
    speaker: str
    """Empty for Android's notices."""
    text: str
    has_attachment: bool


class WhatsApp(Reader):
    name = "WhatsApp export"

    def recognises(self, item: Object) -> bool:
        return looks_like_whatsapp(self.file.source, self.file.head)

    def read(self, place: str, item: Object) -> Items:
        source, options = self.file.source, self.file.options
        days = TimeReader(
            options.date_order,
            lambda: (one.day for _, one, _ in _entries(source.lines(options.encoding)) if one),
        )
        read_day, path = lru_cache(1)(days.read_or_none), source.name
        titles = filter(None, map(_TITLE.search, path.removesuffix(".txt").split("/")[:-3:-1]))
        title = next((one[1].removesuffix(".zip") for one in titles), "")
        chat, before = None, None
        for number, head, lines in _entries(source.lines(options.encoding)):
            own_place = f"{place}, line {number}"
            if head is None:
                yield Skipped(own_place, "text above the first message")
                continue
            try:
                day = read_day(head.day, "")
            except AmbiguousError as error:
                raise AmbiguousError(f"{own_place}{error}") from None
            # An impossible date is handed on as it is, so that the summary names it.
            said = datetime.combine(day, head.clock) if day else head.day
            if not head.speaker or not (text := _typed(head, lines)):
                yield Skipped(own_place, "a notice or a picture" if head.speaker else NOTICE)
            else:
                # A chat has no id, and its file is often called _chat.txt.
                own = [str(said), head.speaker, text, before]
                chat = chat or Chat(days, f"whatsapp:{fingerprint(own)}", title, unnamed=place)
                # A later export may begin later, so the id leaves out the session. The time
                # before it tells apart a message that was sent to two chats at once.
                name = f"whatsapp:{chat.numbered(*own)}"
                yield chat.message(own_place, head.speaker, text, said, id=name)
            before = str(said)


def looks_like_whatsapp(source: InputFile, start: str) -> bool:
    """Prose that quotes a message, a diary with times and a program's log are no chats."""
    if source.suffix in (*NOTE_SUFFIXES, ".csv", ".tsv"):
        return False
    lines = start.strip().split("\n")
    is_named = bool(_TITLE.search(source.path.name)) or source.path.name == "_chat.txt"
    # Someone may have put a title above a chat.
    has_title = is_named and any(map(_head, lines[1:3]))
    if not (_head(lines[0]) or has_title):
        return False
    heads = [head for _, head, _ in _entries(lines) if head]
    if is_named or "end-to-end encrypt" in lines[0]:
        return len(heads) >= (1 if _head(lines[0]) else 2)
    speakers = [one.speaker for one in heads if one.speaker]
    is_log = any(map(_LOG_LEVEL.search, speakers))
    return not is_log and 3 * len(speakers) >= len(heads) >= min(2, len(lines))


def _entries(lines: Iterable[str]) -> Iterator[tuple[int, _Head | None, list[str]]]:
    """Each head, with the number of its line and the lines that continue it."""
    start, head, size = 1, None, 0
    rest: list[str] = []
    for number, line in enumerate(lines, 1):
        new = _head(line := line.rstrip())
        # Old exports have neither brackets nor a dash. In others, such a line was typed.
        if new and (new.style or not (head and head.style)):
            if head or "".join(rest).strip():
                yield start, head, rest
            start, head, rest, size = number, new, [], 0
        # Past the limit, the message will be refused anyway.
        elif size <= MAX_TEXT_CHARACTERS:
            rest.append(line)
            size += len(line) + 1
    if head:
        yield start, head, rest


def _head(line: str) -> _Head | None:
    # Right-to-left languages have marks between the parts of a date.
    plain = line[:60].replace("\u200f", "").lstrip(_DIRECTIONS) + line[60:]
    if not (match := _HEAD.match(plain := _TIME_FIRST.sub(r"\1\3 \2", plain))):
        return None
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if (half := match["before"] or match["after"]) and hour <= 12:
        if re.fullmatch("nachts|at night", half):
            hour = hour % 12 + 12 * (6 < hour < 12)
        elif re.fullmatch("mittags|noon|中午", half):
            hour += 12 * (hour < 6)
        else:
            hour = hour % 12 + 12 * (not re.fullmatch(_MORNING, half, re.IGNORECASE))
    if hour > 23 or minute > 59 or second > 59:
        return None
    rest = plain[match.end() :]
    named = _NAME.match(rest)
    # The colon may be inside a notice's quotes, as in: Ann named the group "Trip: Rome".
    if named and (named[1].count('"') % 2 or named[1].count("“") > named[1].count("”")):
        named = None
    style = "iOS" if match["bracket"] else "Android" if match["dash"] else ""
    speaker = " ".join(named[1].translate(_INVISIBLE).split()).removeprefix("~ ") if named else ""
    text = rest[named.end() :] if named else rest
    day, clock = _plain_day(match["date"]), time(hour, minute, second)
    return _Head(day, clock, style, speaker, text, line.startswith(_MARK))


@lru_cache(maxsize=64)
def _plain_day(spelt: str) -> str:
    first, second, third = (f"{int(one):0{max(len(one), 2)}}" for one in re.findall(r"\d+", spelt))
    if len(first) == 4:
        return f"{first}-{second}-{third}"
    *parts, year = (first, third, second) if len(second) == 4 else (first, second, third)
    # Thai phones count from 543 BC, so their "68" is 2025. WhatsApp began in 2009.
    common = int(year) + 2500 * (len(year) == 2) - _BUDDHIST_ERA
    if 2009 <= common <= datetime.now().year + 1 < 2000 + int(year):
        return f"{common}-{parts[1]}-{parts[0]}"
    return ("." if "." in spelt else "/").join([*parts, year])


def _typed(head: _Head, lines: list[str]) -> str:
    """The text without what WhatsApp put in. A picture's caption stays."""
    first = head.text
    if head.style == "iOS" and (head.has_attachment or first.startswith(_MARK)):
        first = first.partition(_MARK)[0]
    text = "\n".join([first, *lines]).strip()
    if edited := _EDITED.search(text, max(len(text) - 80, 0)):
        text = text[: edited.start()]
    first, _, rest = text.partition("\n")
    if head.style == "iOS" and head.has_attachment and _MARK in rest.rpartition("\n")[2]:
        rest = rest.rpartition(_MARK)[0]
    if _PLACEHOLDER.fullmatch(first.translate(_INVISIBLE).strip()):
        first = ""
    # The marks around a mentioned name are left out too.
    return re.sub("[\u200e\u2068\u2069]", "", f"{first}\n{rest}").strip()
