"""Read a query: its topic, its speakers, its time, and the kind of memory that it wants."""

from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from retrieval.core.instants import BEGINNING, NEVER, from_datetime, to_datetime
from retrieval.query.cues import NEWEST_FIRST, find_cues, has_topic, is_elliptical
from retrieval.query.messages import Conversation
from retrieval.system.lazy import lazy_pattern
from retrieval.text.dates import find_times
from retrieval.text.dates.periods import DAY, Mention, trailing
from retrieval.text.speakers import Named, Speakers, find_names
from retrieval.text.tense import tense_around
from retrieval.text.terms import fold, terms

# The embedder reads no further than about this anyway.
READ_CHARACTERS = 2000
_MESSAGES_WITH_TERMS = 2
_MAX_PERIODS = 8
_OTHER_YEARS = range(-8, 2)
_UPCOMING_MONTHS = 3
_LONG_TURN = 1000
"""In characters. The vector of a longer text says little about any one sentence of it."""
_LONGEST_POINT = 400
_SENTENCE = lazy_pattern(r"\S(?:[^.!?。！？\n]|[.!?](?!\s))*[.!?。！？]*")
_QUESTION_MARKS = ("?", "？")
_SEARCHED = 3

_Spans = list[tuple[int, int]]


class Query(NamedTuple):
    turn: str
    """The text that was asked, or the point of a long one."""
    terms: list[str]
    """Without repeats."""
    embedded: str
    """The text to embed."""
    has_topic: bool = True
    speakers: frozenset[str] = frozenset()
    periods: Sequence[tuple[int, int]] = ()
    """Start and end of each period that it names."""
    other_years: Sequence[tuple[int, int]] = ()
    """The same periods in other years, if it named no year."""
    sides: Sequence[tuple[int, int]] = ()
    """Time before or after something, open at one end."""
    cues: frozenset[str] = frozenset()
    earlier: Sequence[str] = ()
    """The texts to embed for what was said before the turn, newest first."""
    earlier_terms: Sequence[str] = ()
    named: "Query | None" = None
    """In a plain mode, the query without the speakers that it names. A name matches every turn by
    that person, so relevance is judged by this one."""

    @property
    def is_blank(self) -> bool:
        return not self.embedded.strip()

    @property
    def is_lookup(self) -> bool:
        """It is only a word or two, as people type into a search box."""
        return len(self.turn.split(None, 2)) <= 2

    @property
    def looks_back(self) -> bool:
        """Its last sentence is in the past tense."""
        return tense_around(self.turn, len(self.turn), len(self.turn)) == "past"


def literal_query(text: str) -> Query:
    """For the modes that read nothing into a query."""
    return Query(_point(text) if len(text) > _LONG_TURN else text, _distinct_terms(text), text)


def read_query(
    conversation: Conversation, known: Sequence[Speakers], now: int, zone: tzinfo
) -> Query:
    text, earlier = conversation
    if len(text) > _LONG_TURN:
        # The rest of a long turn helps in the way that an earlier message does.
        text, earlier = _point(text), (text, *earlier)
    names, local = find_names(text, known), to_datetime(now, zone).replace(tzinfo=None)
    times = find_times(text, local)[:_MAX_PERIODS]
    # A speaker may be called June. "June 5" is still a date, and "after June left" is not.
    times = [one for one in times if not any(_is_just(one, name.to, text) for name in names)]
    names = [name for name in names if not any(one.at <= name.at < one.to for one in times)]

    # Left in, a speaker's name would match every turn by or to that person.
    cut = [(one.at, one.to, " ") for one in names]
    searched = _replace(text, cut + [(one.at, one.to, " ") for one in times if one.period.relative])
    timeless = _replace(text, cut + [(one.at, one.to, " ") for one in times])
    cues = find_cues(fold(timeless))
    times = [one for mention in times for one in _readings(mention, text, local)]
    if times and all(_is_in_passing(one, text, local) for one in times):
        cues |= {"in_passing"}
    if "upcoming" in cues and not times:
        times = [Mention(0, 0, trailing(local, "month", -_UPCOMING_MONTHS))]

    can_browse = bool(times) or not cues.isdisjoint(("first", "important", *NEWEST_FIRST))
    is_topical = not (can_browse or names) or has_topic(timeless)
    if earlier and not (is_topical or cues - {"own"}) and is_elliptical(timeless):
        # "And last week?" keeps the topic of the messages before it.
        is_topical = True
    embedded = _as_own_words(text, names)
    if not is_topical and not can_browse:
        # "Who is Dana?" has only the name to go by.
        searched, embedded, is_topical = text, text, True
    earlier = tuple(one[:READ_CHARACTERS] for one in earlier)
    return Query(
        text,
        _distinct_terms(searched),
        embedded,
        is_topical,
        frozenset().union(*(one.speakers for one in names)),
        *_periods(times, zone),
        cues,
        [_as_own_words(one, find_names(one, known)) for one in earlier],
        _distinct_terms("\n".join(earlier[:_MESSAGES_WITH_TERMS])) if earlier else (),
    )


def _point(text: str) -> str:
    """The point of a long turn, such as a question after a pasted log.

    People say what they want at the start or at the end. So it is any question among the first and
    the last few sentences. If there is none, it is the first sentence and the last.
    """
    opening = _SENTENCE.findall(text[:_LONGEST_POINT])[:_SEARCHED]
    closing = _SENTENCE.findall(text.rstrip()[-_LONGEST_POINT:])[-_SEARCHED:]
    asked = [one for one in (*opening, *closing) if one.endswith(_QUESTION_MARKS)]
    return " ".join(asked or (*opening[:1], *closing[-1:])) or text.strip()[:_LONGEST_POINT]


def _distinct_terms(text: str) -> list[str]:
    return list(dict.fromkeys(terms(text)))


def _as_own_words(text: str, names: Iterable[Named]) -> str:
    """People say "I" of themselves, so a question is nearest to its answer when it does too."""
    return _replace(text, ((one.at, one.to, "my" if one.possessive else "I") for one in names))


def _readings(mention: Mention, text: str, now: datetime) -> list[Mention]:
    """A bare "in April" is the last April in the past tense, and else the coming one, or either."""
    coming = mention._replace(period=mention.period.coming(now))
    tense = "past" if coming == mention else tense_around(text, mention.at, mention.to)
    return [mention] if tense == "past" else [coming] if tense else [mention, coming]


def _is_in_passing(mention: Mention, text: str, now: datetime) -> bool:
    """A turn such as "I'm tired today, what should I cook?" asks for nothing said today."""
    start, end = mention.period[:2]
    is_short = end > now and end - start <= DAY
    return is_short and tense_around(text, mention.at, mention.to) != "past"


def _is_just(mention: Mention, name_end: int, text: str) -> bool:
    has_digit = any(map(str.isdigit, text[mention.at : mention.to]))
    return mention.to == name_end and not has_digit and not text.endswith("in ", 0, mention.at)


def _replace(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for at, to, replacement in sorted(edits):
        if at >= done:
            pieces += [text[done:at], replacement]
            done = to
    return "".join(pieces) + text[done:]


def _periods(times: Sequence[Mention], zone: tzinfo) -> tuple[_Spans, _Spans, _Spans]:
    named: _Spans = []
    other_years: _Spans = []
    sides: _Spans = []
    for _, _, period in times:
        years = [period.start.year + step for step in _OTHER_YEARS if step and period.yearless]
        readings = [period, *(period.in_year(year) for year in years if 1 < year < 9998)]
        edges = [from_datetime(edge.replace(tzinfo=zone)) for one in readings for edge in one[:2]]
        (start, end), *others = zip(edges[::2], edges[1::2], strict=True)
        if period.open_side:
            sides.append((BEGINNING + 1, start) if period.open_side == "before" else (end, NEVER))
        else:
            named.append((start, end))
            other_years += others
    return named, other_years, sides
