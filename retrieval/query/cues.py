"""The words by which a query says what kind of memory it wants, in English and Chinese."""

import re
from collections import defaultdict

from retrieval.text.english import STOP_WORDS
from retrieval.text.terms import terms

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
    "name": {"who whom where which name names called": ""},
    "first": {"first earliest originally initially oldest": "(?! name| aid| class| floor)"},
    "latest": {
        "latest newest recently lately current currently now nowadays still": "",
        "most": " recent",
        "last": " (?:time|thing)",
        "these": " days",
        "the my our i we": " last(?! name)",
    },
    "assistant": {
        "did have had were didn": f"(?:'t)? (?:you|(?:the )?{_ASSISTANT}){_NOT_KEEPING}",
        "you": rf"(?:'ve|'d| have| had)?(?: \w+ly)?{_SAID}",
        "your": r" (?:\w+ )?(?:advice|answer|explanation|idea|list|plan|recipe|recommendation|"
        "reply|response|suggestion|summary|tip)s?",
        "the": f" {_ASSISTANT}(?:'s|(?: has| had)?{_SAID})",
    },
    "shared": {
        "we": r"(?:'ve| have| had)? (?:discuss|talk|chat|spoke|speak|cover|decid|agree|went)\w*",
        "our the that a": f" (?:previous|last|earlier|prior|past) {_CHAT}",
        "our": f" {_CHAT}",
        "summarise summarize recap": "",
        "summary": " of",
        "remind": " me",
    },
    "advice": {
        "recommend recommendation recommendations suggest suggestion suggestions": "",
        "any": " (?:tips|ideas|advice)",
        "should": " i",
    },
    "important": {
        "important critical crucial essential urgent vital priority priorities significant": "",
        "matter matters": "(?: the)? most",
        "must": " not forget",
    },
    "procedural": {
        "how": r" (?:do|does|can|should|would|to)\b(?! \w+ (?:feel|like|describe|plan))",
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
    "name": "哪|谁|名称|名字",
    "first": "第一次|最早|最初|首次",
    "latest": "最近|最新|最后一次|目前|现在|上次",
    "assistant": "[你您](?:[之以]前|上次|刚才|曾经?)?"
    "(?:给我|跟我|向我)?(?:说|推荐|建议|提到|告诉|写)",
    "shared": "我们.{0,4}(?:讨论|聊|谈)|总结",
    "advice": "推荐|建议",
    "important": "重要|紧急|关键",
    "procedural": "怎么做|如何|怎样|步骤",
    "episodic": "发生",
    "semantic": "喜欢|偏好",
}
# Words about the act of remembering. A query with no others has no topic.
_FRAME_WORDS = (
    "discuss discussion talk say tell mention speak chat conversation happen go thing stuff "
    "remember recall remind show give list summarize summarise summary recap memory note topic "
    "ask cover work get know first earliest oldest last latest newest recent recently lately "
    "matter important critical urgent priority time day"
)
_FRAME_TERMS = STOP_WORDS | frozenset(terms(_FRAME_WORDS))
_FRAME_CHINESE = re.compile(
    "我们?|你|什么|哪些|讨论|聊|说|谈|发生|做|干|事情?|最?重要|最近|[了过的是有些都吗呢在]"
)
_WORD = re.compile("[a-z]+")


def _by_opening() -> dict[str, list[tuple[str, re.Pattern[str]]]]:
    rules = defaultdict(list)
    for cue, phrases in _ENGLISH.items():
        for openings, rest in phrases.items():
            for word in openings.split():
                rules[word].append((cue, re.compile(rf"{rest}\b")))
    return dict(rules)


_RULES = _by_opening()


def find_cues(folded: str) -> frozenset[str]:
    cues = {
        cue
        for word in _WORD.finditer(folded)
        for cue, rest in _RULES.get(word[0], ())
        if rest.match(folded, word.end())
    }
    if not folded.isascii():
        cues.update(cue for cue, pattern in _CHINESE.items() if re.search(pattern, folded))
    return frozenset(cues)


def has_topic(text: str, its_terms: list[str] | None = None) -> bool:
    if its_terms is None or not text.isascii():
        its_terms = terms(_FRAME_CHINESE.sub(" ", text))
    return not _FRAME_TERMS.issuperset(its_terms)
