"""Which turns of a transcript are new."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import chat, texts

from retrieval import Retriever
from retrieval.write import observe as observing

TRIP = [
    "I am planning a trip to Lisbon",
    "When would you like to travel?",
    "Sometime in the middle of May",
    "Shall I look for flights?",
    "yes",
    "Shall I look for hotels as well?",
    "yes",
    "I found three near the river.",
]


@pytest.fixture
def store():
    return Retriever(embedder=False)


def observe(store, messages):
    return [store.get(name).text for name in store.observe(messages, session="s")]


@given(
    st.lists(st.sampled_from(["yes", "go on", "Done.", *TRIP[:2]]), min_size=1, max_size=12),
    st.lists(st.integers(1, 12), max_size=8),
)
def test_a_growing_transcript_is_stored_once_however_it_repeats_itself(said, lengths):
    store, messages = Retriever(embedder=False), chat(*said)
    for length in [*lengths, len(said), len(said)]:
        store.observe(messages[:length], session="s")
    assert texts(store.memories()) == said


@pytest.mark.parametrize(("size", "step"), [(1, 1), (2, 2), (2, 1), (3, 2), (4, 2), (5, 1)])
def test_windows_add_only_what_is_new_and_a_second_yes_is_new(store, size, step):
    messages = chat(*TRIP)
    for end in range(step, len(TRIP) + 1, step):
        window = messages[max(end - size, 0) : end]
        assert observe(store, window) == TRIP[end - step : end]
        assert observe(store, window) == []
    assert observe(store, messages) == observe(store, messages[1:4]) == []


def test_a_stock_reply_hides_no_new_question(store):
    for question in TRIP[::2][:3]:
        said = [question, "I have made a note of that for you."]
        assert observe(store, chat(*said)) == said


@pytest.mark.parametrize("reply", ["Noted.", "I have made a note of that for you."])
def test_a_stock_reply_hides_nothing_after_a_deletion_or_in_a_long_session(
    store, reply, monkeypatch
):
    monkeypatch.setattr(observing, "_LOOK_BACK", 5)
    for number in range(12):
        names = store.observe(chat(f"question {number}", reply), session="s")
        assert len(names) == 2
        if number == 2:
            store.delete(names[0])


def test_a_question_whose_answer_was_deleted_can_be_asked_again(store):
    store.delete(store.observe(chat(*TRIP), session="s")[3])
    assert observe(store, chat(TRIP[2], "May is a good time.")) == [TRIP[2], "May is a good time."]


def test_a_regenerated_or_edited_message_adds_only_itself(store):
    observe(store, chat(*TRIP))
    other = [*TRIP[:7], "There is one by the castle."]
    assert observe(store, chat(*other)) == other[-1:]
    assert observe(store, chat(*other, "Book it")) == ["Book it"]
    edited = [*TRIP[:2], "Early in June", "June is warm."]
    assert observe(store, chat(*edited)) == edited[2:]
    assert observe(store, chat(*edited, "yes")) == ["yes"]
    assert observe(store, chat(*edited, "yes")) == []


@pytest.mark.parametrize("gone", range(7))
def test_a_deleted_or_corrected_turn_does_not_come_back(store, gone):
    names = store.observe(chat(*TRIP), session="s")
    store.delete(names[gone])
    store.update(names[-1], text="I found four near the river.")
    assert observe(store, chat(*TRIP, "Book one")) == ["Book one"]
    assert observe(store, chat(*TRIP)[: gone + 2]) == []


def test_a_deleted_turn_of_an_abandoned_branch_hides_no_new_one(store):
    store.delete(store.observe(chat(*TRIP), session="s")[4])
    edited = [*TRIP[:2], "Early in June", "June is warm.", "Then book it"]
    assert observe(store, chat(*edited[:4])) + observe(store, chat(*edited)) == edited[2:]


def test_a_window_may_follow_a_summary_or_the_opening_message(store):
    messages = chat(*TRIP, "Book one", "Booked.")
    observe(store, messages[:8])
    assert observe(store, [messages[0], *messages[5:9]]) == ["Book one"]
    summary = chat("So far: a trip to Lisbon in May")
    assert observe(store, [*summary, *messages[6:]]) == [summary[0]["content"], "Booked."]
    assert observe(store, [*summary, *messages[6:]]) == []


def test_a_transcript_may_begin_before_the_first_window(store):
    messages = chat(*TRIP)
    observe(store, messages[2:4])
    assert observe(store, messages) == TRIP[:2] + TRIP[4:]
    assert observe(store, messages) == []
    assert texts(store.memories(newest_first=True)) == TRIP[::-1]


def test_turns_that_were_imported_count_as_stored(store):
    turns = [{"text": m["content"], "speaker": m["role"], "session": "s"} for m in chat(*TRIP[:4])]
    store.add_many([*turns, {"text": "A note about the trip", "session": "s"}])
    assert observe(store, chat(*TRIP)) == TRIP[4:]
    assert observe(store, chat(*TRIP)) == []


def test_a_session_longer_than_what_is_compared_goes_on(store):
    messages = chat(*(f"turn {number}" for number in range(1200)))
    observe(store, messages[:1198])
    assert observe(store, messages[-4:-1]) == ["turn 1198"]
    assert observe(store, messages) == ["turn 1199"]


def test_sessions_are_apart_and_a_stray_byte_stops_nothing(store):
    messages = chat("a\0b \ud800", "ok")
    assert observe(store, messages) == ["a\ufffdb \ufffd", "ok"]
    assert observe(store, messages) == []
    assert len(store.observe(messages, session="another")) == 2


def test_writers_at_once_store_each_turn_and_each_fact_once(shared):
    def work(_):
        with Retriever(store=shared, embedder=False) as own:
            turns = [own.observe(chat(*TRIP[:end]), session="s") for end in range(1, 9)]
            return sum(map(len, turns)), sum(own.remember(f"fact {n}").is_new for n in range(8))

    with Retriever(store=shared, embedder=False) as store, ThreadPoolExecutor(4) as pool:
        assert [sum(one) for one in zip(*pool.map(work, range(4)), strict=True)] == [8, 8]
        assert texts(store.memories({"session": "s"})) == TRIP and store.count() == 16
