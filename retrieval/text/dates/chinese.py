"""Times as people write them in Chinese, simplified or traditional."""

import re
from datetime import datetime

from retrieval.system.lazy import lazy_pattern
from retrieval.text.dates import periods
from retrieval.text.dates.periods import WEEK, Mention, Period, Reading

_SIMPLIFIED = str.maketrans(
    "週個號後過這兩禮鐘時幾來間０１２３４５６７８９", "周个号后过这两礼钟时几来间0123456789"
)
_DIGIT_OF = {name: value for value, name in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}
_YEAR_STEP = {"前": -2, "去": -1, "今": 0, "明": 1, "后": 2}
_DAY_STEP = {"大前": -3, "前": -2, "昨": -1, "今": 0, "明": 1, "后": 2}
_STEP_OF = {"上上": -2, "上": -1, "这": 0, "本": 0, "下": 1, "下下": 2}
_UNIT_OF = {"分钟": "minute", "小时": "hour", "天": "day", "月": "month", "季度": "quarter"}
_UNIT_OF |= {"年": "year", "周": "week", "星期": "week", "礼拜": "week", "周末": "weekend"}
_SHARE_OF = {
    **dict.fromkeys(["初", "上旬"], (0, 1 / 3)),
    "中旬": (1 / 3, 2 / 3),
    **dict.fromkeys(["底", "末", "下旬"], (2 / 3, 1)),
    "中上旬": (0, 2 / 3),
    "中下旬": (1 / 3, 1),
    **dict.fromkeys(["上半年", "上半月"], (0, 1 / 2)),
    **dict.fromkeys(["下半年", "下半月"], (1 / 2, 1)),
}

_NUMBER = "(?:[0-9]{1,3}|[一二两三四五六七八九十]{1,3})"
_YEAR = (
    "(?:(?P<year>(?:19|20)[0-9]{2}|[一二][〇零九][〇零一二三四五六七八九]{2})|"
    r"(?P<which>[前去今明后]))\s?年"
)
_IN_YEAR = rf"(?:{_YEAR}的?\s?)?"
_MONTH = rf"(?<![0-9])(?P<month>{_NUMBER})\s?月份?"
_STEP = "(?P<step>上上|下下|[上这本下])一?个?"
_DAYS = rf"(?P<day>{_NUMBER})\s?[日号](?:[到至~-](?P<until>{_NUMBER})[日号])?"
_AMOUNT = rf"(?P<count>{_NUMBER}|几|半)\s?个?(?P<unit>分钟|小时|天|周|星期|礼拜|(?<=个)月|年)"
_WEEK = "(?:周|星期|礼拜)"
_PART = lazy_pattern(
    rf"的?(?:(?P<share>{'|'.join(_SHARE_OF)})|(?:第(?P<nth>[1-5一二三四五])|最后一)个?{_WEEK})"
)
_SIDE = lazy_pattern("(?P<before>[之以]前|前(?![往台面进端]))|(?P<after>[之以]后)|以来|至今")
_RANGE_WORD = lazy_pattern(r"\s?[到至~～—–-]\s?")
_HAS_UNIT = lazy_pattern("[年月日天周週晚早期拜季时時钟鐘]")


def _number(text: str) -> int:
    if text.isascii():
        return int(text)
    tens, ten, ones = text.partition("十")
    if not ten:
        return int("".join(str(_DIGIT_OF[digit]) for digit in text))
    return 10 * (_number(tens) if tens else 1) + (_number(ones) if ones else 0)


def _year(match: re.Match[str], now: datetime) -> int | None:
    if match["which"]:
        return now.year + _YEAR_STEP[match["which"]]
    return _number(match["year"]) if match["year"] else None


def _amount(match: re.Match[str]) -> tuple[str, float, float]:
    vague = {"几": (2, 5), "半": (0.5, 0.5)}.get(match["count"])
    least, most = vague or (_number(match["count"]),) * 2
    return _UNIT_OF[match["unit"]], least, most


def _date(match: re.Match[str], now: datetime) -> Period:
    year, month = _year(match, now), _number(match["month"])
    said = filter(None, match.group("day", "until"))
    days = [periods.on_day(now, year, month, _number(day)) for day in said]
    return periods.between(days[0], days[-1])


def _months(match: re.Match[str], now: datetime) -> Period:
    return periods.in_months(now, _year(match, now), _number(match["month"]))


def _season(match: re.Match[str], now: datetime) -> list[Period]:
    return periods.in_season(now, _year(match, now), "春夏秋冬".index(match["season"]))


def _quarter(match: re.Match[str], now: datetime) -> Period:
    return periods.in_months(now, _year(match, now), 3 * _number(match["nth"]) - 2, 3)


def _half_year(match: re.Match[str], now: datetime) -> Period:
    return periods.in_months(now, _year(match, now), 1 if match["half"] == "上" else 7, 6)


def _whole_year(match: re.Match[str], now: datetime) -> Period:
    return periods.in_months(now, _year(match, now), 1, 12)._replace(relative=bool(match["which"]))


def _ago(match: re.Match[str], now: datetime) -> Period:
    unit, least, most = _amount(match)
    return periods.away(now, unit, -most, -least)


def _recent(match: re.Match[str], now: datetime) -> Period:
    unit, _, most = _amount(match)
    return periods.trailing(now, unit, most)


def _weekday(match: re.Match[str], now: datetime) -> Period:
    number = min("一二三四五六日天".index(match["day"]), 6)
    if match["step"]:
        return periods.weekday(now + _STEP_OF[match["step"]] * WEEK, number, 0)
    return periods.weekday(now, number, None)._replace(relative=False)


def _near_unit(match: re.Match[str], now: datetime) -> Period:
    return periods.calendar_unit(now, _UNIT_OF[match["unit"]], _STEP_OF[match["step"]])


def _near_day(match: re.Match[str], now: datetime) -> Period:
    return periods.calendar_unit(now, "day", _DAY_STEP[match["day"]])


_PATTERNS: tuple[tuple[str, Reading], ...] = (
    (rf"{_IN_YEAR}{_MONTH}\s?{_DAYS}", _date),
    (rf"(?:最近|过去|近|前|这)的?{_AMOUNT}", _recent),
    (rf"(?<![0-9]){_AMOUNT}[之以]?前", _ago),
    (rf"(?<![上下这]){_IN_YEAR}{_MONTH}", _months),
    (rf"{_IN_YEAR}(?P<season>[春夏秋冬])[天季]", _season),
    (rf"(?<![上下这]){_IN_YEAR}第?(?P<nth>[1-4一二三四])季度", _quarter),
    (rf"{_IN_YEAR}(?P<half>[上下])半年", _half_year),
    (_YEAR, _whole_year),
    (rf"(?<!每)(?:{_STEP})?{_WEEK}(?P<day>[一二三四五六日天])(?![次起共般直])", _weekday),
    (rf"(?<![晚早马线]){_STEP}(?P<unit>周末|{_WEEK}|月|季度)", _near_unit),
    ("(?<![以之目提然最])(?P<day>大前|[前后](?=天)|[昨今明])[天日晚早]", _near_day),
)
_RULES = [(lazy_pattern(pattern), reading) for pattern, reading in _PATTERNS]


def read(text: str, now: datetime) -> list[Mention]:
    if text.isascii() or not _HAS_UNIT.search(text):
        return []
    text = text.translate(_SIMPLIFIED)
    mentions = [_part_of(text, one) for one in periods.match_rules(_RULES, text, now)]
    mentions = periods.join_ranges(
        mentions, lambda first, last: _RANGE_WORD.fullmatch(text, first.to, last.at)
    )
    return [_side_of(text, one, now) for one in mentions]


def _part_of(text: str, mention: Mention) -> Mention:
    if not (match := _PART.match(text, mention.to)):
        return mention
    if match["share"]:
        period = periods.share_of(mention.period, *_SHARE_OF[match["share"]])
    else:
        period = periods.week_of(mention.period, _number(match["nth"]) if match["nth"] else -1)
    return Mention(mention.at, match.end(), period)


def _side_of(text: str, mention: Mention, now: datetime) -> Mention:
    if not (match := _SIDE.match(text, mention.to)):
        return mention
    period, side = mention.period, match.lastgroup
    period = period._replace(open_side=side) if side else periods.since(period, now)
    return Mention(mention.at, match.end(), period)
