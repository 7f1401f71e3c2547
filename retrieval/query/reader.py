"""Read a query: its topic, its speakers, its time, and the kind of memory that it wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from retrieval.instants import BEGINNING, NEVER, from_datetime, to_datetime
from retrieval.query.cues import find_cues, has_topic
from retrieval.text.dates import find_times
from retrieval.text.dates.periods import Mention
from retrieval.text.speakers import Cast
from retrieval.text.terms import fold, terms

_READ_CHARACTERS = 2000
_MAX_PERIODS = 8
_OTHER_YEARS = range(-8, 2)


@dataclass(frozen=True)
class Query:
    terms: list[str]
    """Without repeats."""
    embedded: str
    """The text to embed."""
    has_topic: bool = True
    speakers: frozenset[int] = frozenset()
    periods: list[tuple[int, int]] = field(default_factory=list)
    """Start and end of each period that it names."""
    other_years: list[tuple[int, int]] = field(default_factory=list)
    """The same periods in other years, if it named no year."""
    sides: list[tuple[int, int]] = field(default_factory=list)
    """Time before or after something, open at one end."""
    cues: frozenset[str] = frozenset()

    @property
    def is_blank(self) -> bool:
        return not self.embedded.strip()


def literal_query(text: str) -> Query:
    """For the modes that read nothing into a query."""
    return Query(list(dict.fromkeys(terms(text))), text)


def read_query(text: str, cast: Cast, now: int, zone: tzinfo) -> Query:
    opening = text[:_READ_CHARACTERS]
    names = cast.find(opening)
    times = find_times(opening, to_datetime(now, zone).replace(tzinfo=None))[:_MAX_PERIODS]
    # A speaker may be called June. "June 5" is still a date, and "after June left" is not.
    times = [one for one in times if not any(_is_just(one, name.to, opening) for name in names)]
    names = [name for name in names if not any(one.at <= name.at < one.to for one in times)]

    # People say "I" of themselves, so the question is nearest to its answer when it does too.
    # Left in, a name would match every turn by or to that person.
    embedded = _replace(text, ((n.at, n.to, "my" if n.possessive else "I") for n in names))
    cut = [(one.at, one.to, " ") for one in names]
    searched = _replace(text, cut + [(one.at, one.to, " ") for one in times if one.period.relative])
    timeless = _replace(opening, cut + [(one.at, one.to, " ") for one in times])
    cues = find_cues(fold(timeless))

    query_terms = list(dict.fromkeys(terms(searched)))
    can_browse = bool(times) or not cues.isdisjoint(("first", "latest", "important"))
    is_topical = not (can_browse or names) or has_topic(timeless, None if times else query_terms)
    if not is_topical and not can_browse:
        # "Who is Dana?" has only the name to go by.
        return Query(literal_query(text).terms, text, True, _codes(names), cues=cues)
    return Query(query_terms, embedded, is_topical, _codes(names), *_periods(times, zone), cues)


def _codes(names: Iterable[tuple[int, int, frozenset[int], bool]]) -> frozenset[int]:
    return frozenset().union(*(codes for _, _, codes, _ in names))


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


_Spans = list[tuple[int, int]]


def _periods(times: Sequence[Mention], zone: tzinfo) -> tuple[_Spans, _Spans, _Spans]:
    named: _Spans = []
    other_years: _Spans = []
    sides: _Spans = []
    for _, _, period in times:
        years = [period.start.year + step for step in _OTHER_YEARS if step and period.yearless]
        readings = [period, *(period.in_year(year) for year in years if 1 < year < 9998)]
        (start, end), *others = [
            (
                from_datetime(one.start.replace(tzinfo=zone)),
                from_datetime(one.end.replace(tzinfo=zone)),
            )
            for one in readings
        ]
        if period.open_side:
            sides.append((BEGINNING + 1, start) if period.open_side == "before" else (end, NEVER))
        else:
            named.append((start, end))
            other_years += others
    return named, other_years, sides
