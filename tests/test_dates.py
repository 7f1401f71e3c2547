from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NOW, run_python

from retrieval import Retriever
from retrieval.text.dates import find_times

WEDNESDAY = datetime.fromisoformat(NOW)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("yesterday", "2026-06-16", "2026-06-17"),
        ("the day before yesterday", "2026-06-15", "2026-06-16"),
        ("this morning", "2026-06-17T04", "2026-06-17T12"),
        ("on Monday", "2026-06-15", "2026-06-16"),
        ("last Wednesday", "2026-06-10", "2026-06-11"),
        ("last week", "2026-06-08", "2026-06-15"),
        ("last weekend", "2026-06-13", "2026-06-15"),
        ("over the weekend", "2026-06-13", "2026-06-15"),
        ("two Saturdays ago", "2026-06-06", "2026-06-07"),
        ("on the 14th", "2026-06-14", "2026-06-15"),
        ("on the 31st", "2026-05-31", "2026-06-01"),
        ("last month", "2026-05-01", "2026-06-01"),
        ("last year", "2025-01-01", "2026-01-01"),
        ("three days ago", "2026-06-14", "2026-06-15"),
        ("in the last 5 days", "2026-06-12", "2026-06-18"),
        ("on 2025-03-04", "2025-03-04", "2025-03-05"),
        ("on 4 March 2025", "2025-03-04", "2025-03-05"),
        ("March 4th, 2025", "2025-03-04", "2025-03-05"),
        ("on 25/12/2025", "2025-12-25", "2025-12-26"),
        ("on 04.03.2025", "2025-03-04", "2025-03-05"),
        ("on Oct 3", "2025-10-03", "2025-10-04"),
        ("in May", "2026-05-01", "2026-06-01"),
        ("in 2024", "2024-01-01", "2025-01-01"),
        ("from March 3 to April 5", "2026-03-03", "2026-04-06"),
        ("between August 11 and August 15 2023", "2023-08-11", "2023-08-16"),
        ("February 11-13", "2026-02-11", "2026-02-14"),
        ("in early April", "2026-04-01", "2026-04-11"),
        ("the first week of May 2024", "2024-05-01", "2024-05-08"),
        ("summer 2024", "2024-06-01", "2024-09-01"),
        ("Q1 2025", "2025-01-01", "2025-04-01"),
        ("昨天", "2026-06-16", "2026-06-17"),
        ("上周", "2026-06-08", "2026-06-15"),
        ("三天前", "2026-06-14", "2026-06-15"),
        ("2025年3月4日", "2025-03-04", "2025-03-05"),
        ("去年十二月", "2025-12-01", "2026-01-01"),
        ("4月上旬", "2026-04-01", "2026-04-11"),
        ("2月11日至13日", "2026-02-11", "2026-02-14"),
    ],
)
def test_a_period_is_read(text, start, end):
    [(_, _, period)] = find_times(text, WEDNESDAY)
    assert period[:2] == (datetime.fromisoformat(start), datetime.fromisoformat(end))


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("two weeks ago", "2026-06-03", "2026-06-12"),
        ("a fortnight ago", "2026-06-03", "2026-06-12"),
        ("3 months ago", "2026-03-17", "2026-05-01"),
        ("since March", "2026-06-01", "2026-02-20"),
    ],
)
def test_a_vague_period_holds_what_people_mean(text, inside, outside):
    [(_, _, period)] = find_times(text, WEDNESDAY)
    start, end = period.start.isoformat(), period.end.isoformat()
    assert start <= inside + "T12" < end
    assert not start <= outside < end


def test_a_date_in_digits_is_read_both_ways_if_it_can_be():
    found = find_times("on 03/04/2025", WEDNESDAY)
    assert [one.period.start.month for one in found] == [3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "may I see the march schedule",
        "ticket 2024 is closed",
        "who is April",
        "version 2024.1 and port 1999",
        "this may help at the last minute",
        "the fall of Rome",
    ],
)
def test_look_alikes_name_no_time(text):
    assert find_times(text, WEDNESDAY) == []


PIECES = st.sampled_from(
    "last next the in before after since between and to of ago early first week weekend month year "
    "may march feb 29 31 0 9999 2024 1900 2024-02-30 q4 monday winter - , "
    "年 月 日 上 周 前 至 十 底".split()
)


@given(st.lists(PIECES, max_size=9), st.sampled_from([" ", ""]), st.integers(2, 9997))
def test_any_words_at_any_time_can_be_searched(words, space, year):
    store = Retriever(
        [{"text": "x " + space.join(words), "timestamp": f"{year:04}-02-28"}], embedder=False
    )
    assert len(store.search("x " + space.join(words), now=f"{year:04}-12-31")) == 1


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Asia/Tokyo"])
def test_spellings_of_one_instant_agree_under_any_tz(zone):
    program = """
        from retrieval import Retriever
        times = ["2025-03-01T09:00:00+09:00", "2025-03-01T00:00:00Z", 1740787200, 1740787200000]
        store = Retriever([{"text": "x", "timestamp": one} for one in times], embedder=False)
        print(*{memory.timestamp.isoformat() for memory in store.memories()})
    """
    assert run_python(program, TZ=zone).stdout == "2025-03-01T00:00:00+00:00\n"


def test_a_store_keeps_its_zone(tmp_path):
    with Retriever(store=tmp_path / "m.db", embedder=False, timezone="Asia/Tokyo") as store:
        store.add("late call", timestamp="2026-06-16T23:30")
        store.add("early call", timestamp="2026-06-17T00:30")
    with Retriever(store=tmp_path / "m.db") as store:
        assert store.memories()[0].timestamp.isoformat() == "2026-06-16T14:30:00+00:00"
        assert [hit.text for hit in store.search("yesterday", now=NOW)] == ["late call"]
        assert len(store.search("yesterday", now=NOW, timezone="UTC")) == 2


@pytest.mark.parametrize(
    ("time", "day"), [("a fortnight ago", 2), ("over the weekend", 12), ("on the 14th", 14)]
)
def test_an_everyday_time_lists_that_days_memories(time, day):
    days = [{"text": f"Notes of day {n}", "timestamp": f"2026-09-{n:02}"} for n in (2, 12, 14, 15)]
    store = Retriever(days, embedder=False, timezone="UTC")
    assert store.search(f"what did we discuss {time}", now="2026-09-16")[0].text.endswith(f" {day}")


def test_an_ordinal_before_a_noun_is_no_date():
    assert not list(find_times("the office is on the 14th floor", WEDNESDAY))
