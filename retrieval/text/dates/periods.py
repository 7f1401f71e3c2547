"""Calendar arithmetic that every language shares. Times are naive and local."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_LENGTH_OF = {"minute": HOUR / 60, "hour": HOUR, "day": DAY, "week": WEEK, "fortnight": 2 * WEEK}


class Period(NamedTuple):
    """From `start` up to, not including, `end`."""

    start: datetime
    end: datetime
    yearless: bool = False
    """No year was said: this is the latest that has begun, and other years may be meant."""
    relative: bool = False
    """Said relative to now, so the words themselves mean nothing in another day's text."""
    open_side: str | None = None
    """"before" or "after": all the time on that side of the period is meant."""
    weekless: bool = False
    """Only a weekday was said: this is the latest such day."""
    monthless: bool = False
    """Only a day of the month was said: this is the latest such day."""

    def coming(self, now: datetime) -> "Period":
        """The next time that it comes round, if it is over and its year, month or week is open."""
        if self.end > now or self.open_side:
            return self
        if self.weekless:
            return self._replace(start=self.start + WEEK, end=self.end + WEEK)
        if self.monthless:
            return day_of_month(now, self.start.day, 1)
        return self.in_year(self.start.year + 1) if self.yearless else self

    def in_year(self, year: int) -> "Period":
        months = 12 * (year - self.start.year)
        return self._replace(start=add_months(self.start, months), end=add_months(self.end, months))


class Mention(NamedTuple):
    """Where in the text a period is named. An ambiguous date has a mention for each reading."""

    at: int
    to: int
    period: Period


Reading = Callable[[re.Match[str], datetime], Period | list[Period] | None]


def match_rules(
    rules: Iterable[tuple[re.Pattern[str], Reading]], text: str, now: datetime
) -> list[Mention]:
    """Mentions in text order. Where two rules overlap, the earlier rule wins."""
    found: list[Mention] = []
    for pattern, reading in rules:
        for match in pattern.finditer(text):
            at, to = match.span()
            if any(at < other.to and other.at < to for other in found):
                continue
            try:
                periods = reading(match, now) or []
            except (ValueError, OverflowError):  # 31 February, or 9999 years ago
                continue
            listed = periods if isinstance(periods, list) else [periods]
            found += [Mention(at, to, one) for one in listed]
    return sorted(found, key=lambda mention: mention.at)


def join_ranges(
    mentions: list[Mention], are_ends: Callable[[Mention, Mention], object]
) -> list[Mention]:
    """Make one mention of each two that are the ends of a range."""
    joined: list[Mention] = []
    for mention in mentions:
        if joined and joined[-1].to <= mention.at and are_ends(joined[-1], mention):
            first = joined.pop()
            mention = Mention(first.at, mention.to, between(first.period, mention.period))
        joined.append(mention)
    return joined


def between(first: Period, last: Period) -> Period:
    """From the start of one to the end of the other. A year said once holds for both."""
    if last.yearless:
        last = last.in_year(first.start.year)
        if last.end <= first.start:
            last = last.in_year(first.start.year + 1)
    elif first.yearless:
        first = first.in_year(last.start.year)
        if first.start >= last.end:
            first = first.in_year(last.start.year - 1)
    elif first.start >= last.end and first.start - last.end < WEEK:  # "Monday to Friday"
        first = first._replace(start=first.start - WEEK, end=first.end - WEEK)
    start, end = min(first.start, last.start), max(first.end, last.end)
    return Period(start, end, first.yearless and last.yearless, first.relative and last.relative)


def midnight(moment: datetime) -> datetime:
    return datetime(moment.year, moment.month, moment.day)


def add_months(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    day = min(moment.day, monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def shift(moment: datetime, unit: str, count: float) -> datetime:
    if unit in _MONTHS_IN:
        months = count * _MONTHS_IN[unit]
        return add_months(moment, int(months)) + (months - int(months)) * 30 * DAY
    return moment + count * _LENGTH_OF[unit]


def on_day(now: datetime, year: int | None, month: int, day: int) -> Period:
    if year is not None:
        start = datetime(year, month, day)
        return Period(start, start + DAY)
    year = now.year - ((month, day) > (now.month, now.day))
    while (month, day) == (2, 29) and monthrange(year, 2)[1] < 29:
        year -= 1
    return on_day(now, year, month, day)._replace(yearless=True)


def day_of_month(now: datetime, day: int, step: int) -> Period:
    """The nearest such day back (-1) or ahead (1), from today on. Short months are passed over."""
    days = (midnight(now) + step * count * DAY for count in range(63))
    start = next(one for one in days if one.day == day)
    return Period(start, start + DAY, monthless=True)


def in_months(now: datetime, year: int | None, first: int, count: int = 1) -> Period:
    opening = on_day(now, year, first, 1)
    return opening._replace(end=add_months(opening.start, count))


def in_season(now: datetime, year: int | None, season: int) -> list[Period]:
    """Northern seasons, from 0 for spring. A year's winter is at both of its ends."""
    years = [year - 1, year] if year is not None and season == 3 else [year]
    return [in_months(now, one, 3 + 3 * season, 3) for one in years]


def stepped(period: Period, now: datetime, step: int) -> Period:
    """The last (-1), this (0) or the next (1) time that a yearless period comes round."""
    year = period.start.year
    if step < 0:
        year -= period.end > now
    elif step > 0 or (period.end <= now and (period.end - DAY).year < now.year):
        year += 1
    return period.in_year(year)._replace(yearless=False)


def calendar_unit(now: datetime, unit: str, step: int) -> Period:
    """The day, week (from Monday), weekend, month, quarter or year `step` away from now's."""
    start = midnight(now)
    if unit == "weekend":
        week = calendar_unit(now, "week", step)
        return week._replace(start=week.start + 5 * DAY)
    if unit == "week":
        start -= now.weekday() * DAY
    elif unit in _MONTHS_IN:
        start = add_months(start.replace(day=1), -((now.month - 1) % _MONTHS_IN[unit]))
    start = shift(start, unit, step)
    return Period(start, shift(start, unit, 1), relative=True)


def weekday(now: datetime, day: int, step: int | None) -> Period:
    """The latest such day (None), the one before today (-1), this week's (0) or the next (1)."""
    ahead = day - now.weekday()
    offsets = {None: -(-ahead % 7), -1: -(-ahead % 7 or 7), 0: ahead, 1: ahead % 7 or 7}
    return calendar_unit(now, "day", offsets[step])


def away(now: datetime, unit: str, least: float, most: float) -> Period:
    """About that many units from now (negative is ago). People round, more so for long units."""
    if unit in ("day", "weekend"):
        return between(*(calendar_unit(now, unit, round(step)) for step in (least, most)))
    slack = {"minute": max(5.0, abs(least) / 2), "hour": 1.0, "fortnight": 0.25}.get(unit, 0.5)
    start, end = shift(now, unit, least - slack), shift(now, unit, most + slack)
    if unit not in ("minute", "hour"):
        start, end = midnight(start), midnight(end) + DAY
    return Period(start, end, relative=True)


def trailing(now: datetime, unit: str, count: float) -> Period:
    """From `count` units ago until now, or until that far ahead if it is negative."""
    start, end = sorted([shift(now, "week" if unit == "weekend" else unit, -count), now])
    if unit in ("minute", "hour"):
        return Period(start, end + timedelta(seconds=1), relative=True)
    return Period(midnight(start), midnight(end) + DAY, relative=True)


def share_of(period: Period, first: float, last: float) -> Period:
    """A part of a period, in whole days: (0, 1/3) is its beginning."""
    days = (period.end - period.start).days
    if days < 2:
        return period
    end = round(days * last)
    start = min(round(days * first), end - 1)
    return period._replace(start=period.start + start * DAY, end=period.start + end * DAY)


def week_of(period: Period, number: int) -> Period:
    """Its first, second... seven days, or its last for -1."""
    start = period.end - WEEK if number < 0 else period.start + (number - 1) * WEEK
    return period._replace(start=start, end=start + WEEK)


def since(period: Period, now: datetime) -> Period:
    return Period(period.start, max(period.end, midnight(now) + DAY), relative=period.relative)
