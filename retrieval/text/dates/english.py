"""Times as people write them in English, and dates in digits."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from retrieval.system.lazy import lazy_pattern
from retrieval.text.dates import periods
from retrieval.text.dates.periods import DAY, HOUR, WEEK, Mention, Period, Reading

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_UNITS = "minute hour day weekend week fortnight month quarter year"
_NUMBERS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
_MONTH_OF = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
_MONTH_OF |= {name[:3]: number for name, number in _MONTH_OF.items()} | {"sept": 9}
_WEEKDAY_OF = {name: number for number, name in enumerate(_WEEKDAYS.split())}
_SEASON_OF = {"spring": 0, "summer": 1, "autumn": 2, "fall": 2, "winter": 3}
_COUNT_OF = {name: (number, number) for number, name in enumerate(_NUMBERS.split(), 1)}
_COUNT_OF |= {"thirty": (30, 30), "a": (1, 1), "an": (1, 1)}
_COUNT_OF |= {"couple": (2, 3), "few": (2, 5), "several": (3, 7)}
_ORDINAL_OF = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1, "final": -1}
_STEP_OF = {"last": -1, "previous": -1, "past": -1, "this": 0, "next": 1, "coming": 1}
_HOURS_OF = {"morning": (4, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 29)}
_SHARE_OF = {
    **dict.fromkeys(["early", "beginning", "start"], (0, 1 / 3)),
    **dict.fromkeys(["mid", "middle"], (1 / 3, 2 / 3)),
    **dict.fromkeys(["late", "end"], (2 / 3, 1)),
    "first half": (0, 1 / 2),
    "second half": (1 / 2, 1),
}
# Also names, verbs or plain nouns: these are times only after a word that announces one.
_AMBIGUOUS = {"march", "april", "may", "june", "august", "spring", "fall"}

_MONTH = rf"(?P<month>{'|'.join(_MONTH_OF)})\b\.?"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAY_OF)})"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_UNTIL_DAY = r"(?:\s*(?:-|–|to|through|and)\s*(?P<until>[0-3]?[0-9])(?:st|nd|rd|th)?)?"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})"
_OF_YEAR = rf"(?:(?:,\s*|\s+(?:of\s+|in\s+)?)(?:{_YEAR}|(?P<which>last|this|next) year)\b)?"
_STEP = r"(?:(?:this )?(?P<step>last|previous|past|this|next|coming)\s+)"
_COUNT = rf"(?:a )?(?P<count>[0-9]{{1,4}}|{'|'.join(_COUNT_OF)})(?: of)?"
_UNIT = rf"(?P<unit>{_UNITS.replace(' ', '|')})s?"
_ANNOUNCED = lazy_pattern(
    r"\b(?:in|during|since|before|after|until|till|through|throughout|between|around|early|mid|"
    r"late|(?:as|end|start|beginning|middle|half|week|weekend|month) of)[ -](?:the )?$"
)
_RANGE_WORD = lazy_pattern(r"\s*(?:-|–|—|to|through|until|till)\s*(?:the )?")
_PART = lazy_pattern(
    rf"\b(?:(?P<share>{'|'.join(_SHARE_OF)})|(?P<nth>{'|'.join(_ORDINAL_OF)}|[1-4](?:st|nd|rd|th))"
    r" (?:week|weekend))(?: of| in)?(?: the)?[ -]$"
)
_SIDE = lazy_pattern(
    rf"\b(?:(?:{_COUNT} )?(?:{_UNIT}|{_WEEKDAY}) )?"
    r"(?P<side>before|prior to|until|till|as of|by|after|since|week of) (?:the )?$"
)
_RANGE_END = rf"({_MONTHS.replace(' ', '|')}|(?:19|20)[0-9]{{2}})"
_BARE_RANGE = lazy_pattern(
    rf"\b(?:from|between|in) {_RANGE_END}\s*(?:-|–|to|through|until|and|or)\s*{_RANGE_END}\b"
)
_VERSION_WORD = lazy_pattern(r"\b(?:version|release|build|tag|v)\s?$|[=@<>~^]\s?$")
_MAY_AS_VERB = lazy_pattern(r"[0-9]+ may (?:be|have|not|need|also|still|never|take|fail|help)\b")
_LOOK_BACK = 40


def _year(match: re.Match[str], now: datetime) -> int | None:
    if match["which"]:
        return now.year + _STEP_OF[match["which"]]
    return int(match["year"]) if match["year"] else None


def _count(word: str | None) -> tuple[int, int]:
    return (int(word), int(word)) if word and word.isdigit() else _COUNT_OF[word or "a"]


def _is_announced(match: re.Match[str]) -> bool:
    """Whether the words around an ambiguous one make it a time."""
    text, (at, to) = match.string, match.span()
    if _ANNOUNCED.search(text, max(0, at - _LOOK_BACK), at):
        return not text.startswith(("'s", "’s"), to)
    near = text[max(0, at - _LOOK_BACK) : to + _LOOK_BACK]
    return any(match[0] in ends for ends in _BARE_RANGE.findall(near))


def _iso_date(match: re.Match[str], now: datetime) -> Period | None:
    year, month = int(match["year"]), int(match["month"])
    if match["mark"] == "." and _is_version(match):
        return None
    if match["day"]:
        return periods.on_day(now, year, month, int(match["day"]))
    return periods.in_months(now, year, month) if len(match["month"]) == 2 else None


def _is_version(match: re.Match[str]) -> bool:
    """2026.1.10 is a release. With dots, only a leading zero or "on" makes a date."""
    before = match.string[max(0, match.start() - _LOOK_BACK) : match.start()]
    is_date = ".0" in match[0] or before.endswith((" on ", "dated ")) or before == "on "
    return not is_date or bool(_VERSION_WORD.search(before))


def _digit_date(match: re.Match[str], now: datetime) -> list[Period]:
    """Dots are day first. 03/04/2025 is read both ways."""
    first, second = int(match["first"]), int(match["second"])
    orders = {(second, first)} if match["mark"] == "." else {(second, first), (first, second)}
    return [periods.on_day(now, int(match["year"]), *one) for one in sorted(orders) if one[0] <= 12]


def _named_date(match: re.Match[str], now: datetime) -> Period | None:
    year, month = _year(match, now), _MONTH_OF[match["month"]]
    if year is None and _MAY_AS_VERB.match(match.string, match.start()):
        return None
    first = periods.on_day(now, year, month, int(match["day"]))
    if match["until"] and int(match["until"]) > int(match["day"]):
        return periods.between(first, periods.on_day(now, year, month, int(match["until"])))
    return first


def _month_or_season(match: re.Match[str], now: datetime) -> Period | list[Period] | None:
    name, year = match["name"], _year(match, now)
    doubtful = name in _AMBIGUOUS or len(name) == 3 or name == "sept"
    is_verb = name == "may" and match["step"] == "this"
    if doubtful and year is None and (is_verb or not match["step"]) and not _is_announced(match):
        return None
    if name in _SEASON_OF:
        found = periods.in_season(now, year, _SEASON_OF[name])
    else:
        found = [periods.in_months(now, year, _MONTH_OF[name])]
    if match["step"] and year is None:
        return periods.stepped(found[0], now, _STEP_OF[match["step"]])
    return found


def _quarter(match: re.Match[str], now: datetime) -> Period | None:
    year = _year(match, now)
    if year is None and not _is_announced(match):
        return None
    number = int(match["digit"]) if match["digit"] else _ORDINAL_OF[match["nth"]]
    return periods.in_months(now, year, 3 * number - 2, 3)


def _bare_year(match: re.Match[str], now: datetime) -> Period | None:
    return periods.in_months(now, int(match["year"]), 1, 12) if _is_announced(match) else None


def _near_day(match: re.Match[str], now: datetime) -> Period:
    step = {"yesterday": -1, "last": -1, "tomorrow": 1}.get(match["day"], 0)
    day = periods.calendar_unit(now, "day", 2 * step if match["skip"] else step)
    if not (part := "night" if match["day"] == "tonight" else match["part"]):
        return day
    first, last = _HOURS_OF[part]
    return day._replace(start=day.start + first * HOUR, end=day.start + last * HOUR)


def _away(match: re.Match[str], now: datetime) -> Period:
    least, most = _count(match["count"])
    ends = (least, most) if match["ahead"] else (-most, -least)
    return periods.away(now, match["unit"], *ends)


def _before_last(match: re.Match[str], now: datetime) -> Period:
    return periods.away(now, match["unit"], -2, -2)


def _recent(match: re.Match[str], now: datetime) -> Period | None:
    step, unit = _STEP_OF[match["step"]], match["unit"]
    plural = match[0].endswith("s")
    rolling = match["step"] == "past" or (match["the"] and match["step"] == "last")
    is_length = match["count"] or plural or unit in ("minute", "hour", "fortnight")
    if is_length or (rolling and unit != "weekend"):
        if step == 0 or (unit == "minute" and not match["count"]):  # "at the last minute"
            return None
        count = _count(match["count"] or ("few" if plural else "a"))[1]
        return periods.trailing(now, unit, -step * count)
    # "The next day" and "my last day" count from some event, not from now.
    return None if unit == "day" else periods.calendar_unit(now, unit, step)


def _weekday(match: re.Match[str], now: datetime) -> Period:
    number = _WEEKDAY_OF[match["weekday"]]
    if week := match["week"] or match["before"]:
        day = periods.weekday(now + _STEP_OF[week] * WEEK, number, 0)
    else:
        day = periods.weekday(now, number, _STEP_OF.get(match["step"]))
    # A bare weekday is also a plain word to match: "deploys go out on Thursday".
    is_bare = not (match["step"] or week)
    return day._replace(relative=not is_bare, weekless=is_bare)


def _weekdays_ago(match: re.Match[str], now: datetime) -> Period:
    last = periods.weekday(now, _WEEKDAY_OF[match["weekday"]], -1).start
    return periods.calendar_unit(last, "day", 7 - 7 * _count(match["count"])[0])


def _weekend(_: re.Match[str], now: datetime) -> Period:
    latest = periods.calendar_unit(now, "weekend", 0 if now.weekday() >= 5 else -1)
    return latest._replace(weekless=True)


_ANY_MONTH = " ".join(_MONTH_OF)
_ANY_UNIT = " ".join(f"{unit} {unit}s" for unit in _UNITS.split())
_NOT_A_CODE = r"(?<![-/.#$])"
# A rule runs only on a text with one of its trigger words ("0" stands for any year).
_PATTERNS: tuple[tuple[str, str, Reading], ...] = (
    (
        "0",
        rf"{_NOT_A_CODE}{_YEAR}(?P<mark>[-/.])(?P<month>[01]?[0-9])"
        r"(?:(?P=mark)(?P<day>[0-3]?[0-9])(?:t[0-9:]+z?)?|(?<!\.[0-9]{2}))",
        _iso_date,
    ),
    (
        "0",
        rf"{_NOT_A_CODE}(?P<first>[0-3]?[0-9])(?P<mark>[-/.])(?P<second>[0-3]?[0-9])(?P=mark){_YEAR}",
        _digit_date,
    ),
    (_ANY_MONTH, rf"{_MONTH}\s*(?:the )?{_DAY}{_UNTIL_DAY}(?![:0-9]){_OF_YEAR}", _named_date),
    (_ANY_MONTH, rf"{_DAY}{_UNTIL_DAY}[ -]?(?:of )?{_MONTH}{_OF_YEAR}", _named_date),
    (
        f"{_ANY_MONTH} {' '.join(_SEASON_OF)}",
        rf"{_STEP}?(?P<name>{'|'.join([*_MONTH_OF, *_SEASON_OF])})\b{_OF_YEAR}",
        _month_or_season,
    ),
    (
        "q quarter",
        rf"(?:q(?P<digit>[1-4])|(?P<nth>first|second|third|fourth) quarter){_OF_YEAR}",
        _quarter,
    ),
    ("0", rf"{_YEAR}(?![-/.][0-9]{{1,3}}\b)", _bare_year),
    (
        "yesterday today tonight tomorrow morning afternoon evening night",
        r"(?P<skip>day before (?=y)|day after (?=tom))?"
        r"(?P<day>yesterday|today|tonight|tomorrow|this(?= (?:morning|afternoon|evening))|"
        rf"last(?= night))(?: (?P<part>{'|'.join(_HOURS_OF)}))?",
        _near_day,
    ),
    (
        _WEEKDAYS,
        rf"(?:(?P<before>last|this|next) week(?:'s| on|,)? )?{_STEP}?"
        rf"{_WEEKDAY}(?: (?:of )?(?P<week>last|this|next) week)?",
        _weekday,
    ),
    ("ago back", rf"{_COUNT} {_WEEKDAY}s (?:ago|back)", _weekdays_ago),
    ("ago back now", rf"{_COUNT} {_UNIT} (?:ago|back|(?P<ahead>from now))", _away),
    ("before", rf"{_UNIT} before last", _before_last),
    (_ANY_UNIT, rf"(?P<the>the )?{_STEP}(?:{_COUNT} )?{_UNIT}(?! of\b| before\b)", _recent),
    ("weekend", r"(?:over|during|at) the weekend(?! of\b| before\b| after\b)", _weekend),
    (
        "st nd rd th",
        # Before a noun it counts something else, as in "on the 14th floor".
        r"on the (?P<day>[12]?[1-9]|[123]0|31)(?:st|nd|rd|th)"
        r"(?=\s*(?:[.,;:!?)]|$)| (?:i|we|you|he|she|they|at|about|and|or|with|for|when|to)\b)",
        lambda match, now: periods.day_of_month(now, int(match["day"]), -1),
    ),
    ("other", "the other day", lambda _, now: periods.away(now, "day", -6, -1)),
)
_RULES = [
    (set(triggers.split()), lazy_pattern(rf"\b(?:{pattern})\b"), reading)
    for triggers, pattern, reading in _PATTERNS
]
_WORD = lazy_pattern("[a-z]+")
_HAS_YEAR = lazy_pattern("(?:19|20)[0-9][0-9]")
_TRIGGERS = frozenset().union(*(triggers for triggers, _, _ in _RULES))


def read(text: str, now: datetime) -> list[Mention]:
    # U+0130 is the one letter that grows in lower case, which would shift every position.
    text = text.replace("İ", "I").lower()
    present = _TRIGGERS.intersection(_WORD.findall(text))
    if _HAS_YEAR.search(text):
        present |= {"0"}
    if not present:
        return []
    rules = [(pattern, how) for words, pattern, how in _RULES if not present.isdisjoint(words)]
    mentions = periods.match_rules(rules, text, now)
    # "Friday, 3 May" names one day.
    mentions = [
        mention
        for mention, following in zip(mentions, [*mentions[1:], None], strict=False)
        if not (following and following.at - mention.to <= 2 and _is_weekday(text, mention))
        or following.period.relative
        or _is_weekday(text, following)
    ]
    mentions = [_modified(text, one, _PART, _part_of, now) for one in mentions]
    mentions = periods.join_ranges(mentions, lambda first, last: _are_ends(text, first, last))
    return [_modified(text, one, _SIDE, _side_of, now) for one in mentions]


def _is_weekday(text: str, mention: Mention) -> bool:
    return text[mention.at : mention.to] in _WEEKDAY_OF


def _are_ends(text: str, first: Mention, last: Mention) -> bool:
    gap = text[first.to : last.at]
    opened = text.endswith(("between ", "between the "), 0, first.at)
    return bool(_RANGE_WORD.fullmatch(gap)) or (opened and gap in (" and ", " and the "))


def _modified(
    text: str,
    mention: Mention,
    pattern: re.Pattern[str],
    change: Callable[[re.Match[str], Period, datetime], Period],
    now: datetime,
) -> Mention:
    """The mention with the words before it that narrow or move its period."""
    if match := pattern.search(text, max(0, mention.at - _LOOK_BACK), mention.at):
        with suppress(ValueError, OverflowError):
            return Mention(match.start(), mention.to, change(match, mention.period, now))
    return mention


def _part_of(match: re.Match[str], period: Period, _: datetime) -> Period:
    if match["share"]:
        return periods.share_of(period, *_SHARE_OF[match["share"]])
    return periods.week_of(period, _ORDINAL_OF.get(match["nth"]) or int(match["nth"][0]))


def _side_of(match: re.Match[str], period: Period, now: datetime) -> Period:
    side = match["side"]
    if side == "since":
        return periods.since(period, now)
    if side == "week of":
        week = periods.calendar_unit(period.start, "week", 0)
        return period._replace(start=week.start, end=max(week.end, period.end))
    if side in ("until", "till", "as of", "by"):
        return period._replace(start=period.end, open_side="before")
    sign, edge = (1, period.end - DAY) if side == "after" else (-1, period.start)
    if match["weekday"]:
        near = periods.weekday(edge, _WEEKDAY_OF[match["weekday"]], sign)
    elif match["unit"] and match["unit"] not in ("minute", "hour"):
        least, most = _count(match["count"])
        if match["count"] or match["unit"] in ("day", "weekend"):
            near = periods.away(edge, match["unit"], *sorted([sign * least, sign * most]))
        else:
            near = periods.trailing(edge, match["unit"], -sign)
    else:
        return period._replace(open_side="after" if sign > 0 else "before")
    return period._replace(start=near.start, end=near.end)
