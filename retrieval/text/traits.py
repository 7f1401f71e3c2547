"""What a memory's wording tells about it, without a model."""

import re
from typing import NamedTuple

from retrieval.core.memory import MemoryType
from retrieval.system.lazy import lazy_pattern
from retrieval.text.terms import fold

READ_CHARACTERS = 1000
"""How much of a text is read for traits and dates: its opening says what it is."""


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_FIRST_PERSON = _words("i my me mine myself we our 我")
_TIME_WORDS = _words(
    "yesterday today tonight tomorrow ago last next recently lately week weeks weekend month "
    "months year years morning night since monday tuesday wednesday thursday friday saturday "
    "sunday january february march april june july august september october november december"
)
_EVENT_WORDS = _words(
    "yesterday ago was were went had did got met saw came took made bought left found told said "
    "gave ran won lost broke fell ate spoke sent paid spent wrote drove flew 昨 了"
)
_STATE_WORDS = _words(
    "am is are has have lives live works work likes like loves love prefer prefers hates hate "
    "dislikes dislike enjoys enjoy owns speaks always never usually favorite favourite allergic "
    "喜 是"
)
_VITAL_WORDS = _words(
    "important critical crucial essential urgent vital must never always remember deadline due "
    "emergency allergic allergy diagnosed diagnosis medication surgery hospital died funeral "
    "married wedding engaged pregnant born divorce fired promoted password passport mortgage "
    "lawsuit outage breach"
)
_VITAL_CHINESE = lazy_pattern("重要|紧急|必须|务必|截止|过敏|记住|手术|结婚|去世")
_SMALL_TALK = _words(
    "ok okay thanks thank hi hello hey bye goodbye yes yeah yep no nope sure cool great nice lol "
    "haha good morning night you see later welcome sounds wow oh right alright it got so much "
    "a lot "
    # Thanks, greetings and assent in other languages, which the default embedder cannot judge.
    "danke vielen dank schon sehr hallo tschuss ja nein gracias muchas hola adios vale si merci "
    "beaucoup bonjour salut oui obrigado obrigada muito ola grazie mille ciao bedankt je wel "
    "tack takk tak dziekuje спасибо большое привет пока да 谢 好 的 嗯 你 再 见"
)
_STEP_WORDS = _words("then first next finally afterwards step steps before until")
_INSTRUCTION = lazy_pattern(
    r"^(?:[\w ]{1,20}: )?(?:how to |to [a-z]+ [^.,:]{2,80}[,:] |in order to |steps? (?:to|for|1)\b)"
    r"|\b(?:procedure|instructions|checklist|runbook|recipe|workflow)\b[^.]{0,60}:"
    r"|(?:^|\s)1[.)] .+\s2[.)] |步骤|首先.+然后",
    re.DOTALL,
)
_IMPERATIVES = _words(
    "run open press click hold turn add mix install set use select check remove restart type "
    "insert pull push unplug connect boil stir enter go make start stop copy place put take"
)
_WORD = lazy_pattern(r"[a-z0-9]+|[^\W\d_a-z\u3040-\u9fff]+|[\u3040-\u9fff]")
_PAST_TENSE = lazy_pattern(
    r"\b(?=[a-z]{2,}[a-df-z]ed\b)(?<!\bis )(?<!\bare )(?<!\bam )(?<!'m )[a-z]+"
)
_SENTENCE = lazy_pattern(r"[^.!?。！？\n]+[.!?。！？]*")


class Traits(NamedTuple):
    first_person: bool
    asks: bool
    """It ends in a question, which the next turn probably answers."""
    has_time: bool


def read_traits(text: str) -> Traits:
    present = set(_WORD.findall(fold(text[:READ_CHARACTERS])))
    first_person = not present.isdisjoint(_FIRST_PERSON)
    return Traits(first_person, asks(text), has_time=not present.isdisjoint(_TIME_WORDS))


def asks(text: str) -> bool:
    return "?" in fold(text[-120:])


def is_small_talk(text: str) -> bool:
    return len(text) <= READ_CHARACTERS and _SMALL_TALK.issuperset(_WORD.findall(fold(text)))


def estimate(text: str) -> tuple[MemoryType, float]:
    """A type and an importance from cue words. English, with the commonest Chinese cues."""
    folded = fold(text[:READ_CHARACTERS]).strip()
    words = _WORD.findall(folded)
    present = set(words)
    if present <= _SMALL_TALK:
        return "unknown", 0.1
    kind = _estimate_type(folded, words[0], present)
    vital = len(present & _VITAL_WORDS) + len(set(_VITAL_CHINESE.findall(folded)))
    importance = (0.3 if kind == "unknown" else 0.5) + 0.2 * min(vital, 2)
    return kind, round(importance, 1)


def _estimate_type(folded: str, first_word: str, present: set[str]) -> MemoryType:
    events = len(present & _EVENT_WORDS) + len(_PAST_TENSE.findall(folded))
    is_command = first_word in _IMPERATIVES or (first_word == "first" and not events)
    if _INSTRUCTION.search(folded) or (is_command and present & _STEP_WORDS):
        return "procedural"
    if folded.endswith("?") and len(_SENTENCE.findall(folded)) == 1:
        return "unknown"
    states = len(present & _STATE_WORDS)
    if events and events >= states:
        return "episodic"
    return "semantic" if states else "unknown"
