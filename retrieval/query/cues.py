"""The words by which a query says what kind of memory it wants, in English and Chinese."""

import re
from collections import defaultdict

from retrieval.system.lazy import lazy_pattern
from retrieval.text.english import STOP_WORDS
from retrieval.text.terms import fold, terms

# "Did you save my address?" asks for what the user said.
_NOT_KEEPING = r"(?! (?:remember|sav|stor|not|record|learn|know|hear|get|got|forg)e?(?:d|t|ten)?\b)"
_SAID = (
    rf"{_NOT_KEEPING} (?:[a-z]+ed(?<!eed)|said|told|gave|given|wrote|written|made|sent|shown|"
    "came up|thought|taught|found|chose|drew|put|laid out|brought up)"
)
_ASSISTANT = "(?:assistant|ai|bot|agent)"
_CHAT = "(?:chat|conversation|discussion)s?"

# For each cue: the words that can open it, and a pattern of what must follow them.
_ENGLISH = {
    "when": {
        "when": "",
        "how": " (?:long|many (?:days|weeks|months|years))",
        "what which": " (?:date|day|month|year|time)",
    },
    "first": {
        "first earliest originally initially oldest": "(?! name| aid| class| floor|,| of all)"
    },
    "latest": {
        "latest newest": "",
        "most": " recent(?:ly)?",
        "last": " (?:time|thing)",
        "the my our i we": " last(?! name)",
    },
    "present": {"recently lately current currently now nowadays still": "", "these": " days"},
    "assistant": {
        "did have had were didn": f"(?:'t)? (?:you|(?:the )?{_ASSISTANT}){_NOT_KEEPING}",
        "you": rf"(?:'ve|'d| have| had)?(?: \w+ly)?{_SAID}",
        "your": r" (?:\w+ )?(?:advice|answer|explanation|idea|list|plan|recipe|recommendation|"
        "reply|response|suggestion|summary|tip)s?",
        "the": f" {_ASSISTANT}(?:'s|(?: has| had)?{_SAID})",
    },
    "resume": {
        "leave left leaving": " off",
        "where": " (?:were|was) (?:we|i)(?!\\s+\\w)",
        "what": " (?:were|was) (?:we|i) (?:just )?(?:doing|saying|discussing|\\w+ing (?:on|about))",
        "catch": " me up",
    },
    "upcoming": {"upcoming": "", "coming": " up(?! with)"},
    "important": {
        "important critical crucial essential urgent vital priority priorities significant": "",
        "matter matters": "(?: the)? most",
        "must": " not forget",
    },
    "procedural": {
        "how": r" (?:do|does|can|should|would|to)\b",
        "steps procedure instructions": "",
        "process": " for",
        "way": " to",
    },
    "episodic": {
        "happen happened incident occasion": "",
        "what": " went",
        "how": " did .{1,60} go",
        "the": " time (?:i|we|when)",
    },
    "semantic": {
        "prefer prefers preferred preference preferences dislike dislikes usually fact facts": "",
        "favorite favorites favourite favourites": "",
        "in": " general",
        "know": " about",
        "do does": r" \w+ (?:like|love|enjoy|hate)",
    },
}
_CHINESE = {
    "when": "什么时候|何时|哪天|哪一天|几月|几号|多久",
    "first": "第一次|最早|最初|首次",
    "latest": "最新|最后一次|上次",
    "present": "最近|目前|现在",
    "assistant": "[你您](?:[之以]前|上次|刚才|曾经?)?"
    "(?:给我|跟我|向我)?(?:说|推荐|建议|提到|告诉|写)",
    "resume": "(?:聊|说|讲)到哪",
    "own": "我(?!们)",
    "important": "重要|紧急|关键",
    "procedural": "怎么做|如何|怎样|步骤",
    "episodic": "发生",
    "semantic": "喜欢|偏好",
}
NEWEST_FIRST = ("latest", "present", "resume")
"""A query with one of these cues and no topic lists the newest memories first."""
# Words about the act of remembering. A query with no others has no topic.
_FRAME_WORDS = (
    "discuss discussion say tell mention speak chat conversation happen thing stuff remember "
    "recall remind summarize summarise summary recap memory note topic first earliest oldest last "
    "latest newest recent recently lately important critical urgent upcoming"
)
# The "s" is what is left of "yesterday's" once the time is cut out.
_FRAME_TERMS = STOP_WORDS | {"s", *terms(_FRAME_WORDS)}
# These are about remembering only as verbs. "Did we work on" has no topic, but "at work" has one.
_FRAME_VERBS = lazy_pattern(
    r"(?:^\W*|\b(?:i|we|you|me|to|what|was|were|is|been|please|and|just|first|last|s) +)"
    r"(?:(?:(?<!first )(?<!last )(?:talk|show|list|work|cover)|go|went|give|ask|get|know|matter)"
    r"(?:s|ed|ing)?|(?:leave|left) off|catch me up|coming up|pick(?:ed)? up|continue|resume)\b"
    r"|\b(?:first|last) (?:time|talked|worked|covered)\b|\blet'?s\b|^\W*(?:ok|okay|hi|hey|hello)\b"
)
_FRAME_CHINESE = lazy_pattern(
    "我们?|你|到哪[里儿]?|什么|哪些|讨论|聊|说|谈|发生|做|干|事情?|最?重要|最近|[了过的是有些都吗呢在]"
)
# People who say "I" or "my" ask about their own affairs. "How do I" and "show me" only ask.
_OWN = lazy_pattern(r"\b(?:i|my|me)\b")
_ASKING = lazy_pattern(
    r"\b(?:how do|can|could|should|would) i\b|\b(?:tell|show|give|remind|let|help) me\b"
)
_WORD = lazy_pattern("[a-z]+")


def _by_opening() -> dict[str, list[tuple[str, re.Pattern[str]]]]:
    rules = defaultdict(list)
    for cue, phrases in _ENGLISH.items():
        for openings, rest in phrases.items():
            for word in openings.split():
                rules[word].append((cue, lazy_pattern(rf"{rest}\b")))
    return dict(rules)


_RULES = _by_opening()


def find_cues(folded: str) -> frozenset[str]:
    cues = {
        cue
        for word in _WORD.finditer(folded)
        for cue, rest in _RULES.get(word[0], ())
        if rest.match(folded, word.end())
    }
    if _OWN.search(folded) and _OWN.search(_ASKING.sub("", folded)):
        cues.add("own")
    if not folded.isascii():
        cues.update(cue for cue, pattern in _CHINESE.items() if re.search(pattern, folded))
    return frozenset(cues)


def has_topic(text: str) -> bool:
    rest, count = _FRAME_VERBS.subn(" i ", fold(text))
    rest = _FRAME_VERBS.sub(" i ", rest) if count else rest
    return not _FRAME_TERMS.issuperset(terms(_FRAME_CHINESE.sub(" ", rest)))


def is_elliptical(text: str) -> bool:
    """Whether it has nothing but stop words, not even a verb such as "discuss"."""
    return STOP_WORDS.issuperset(terms(text))
