"""The agent's loop, on SQLite, on PostgreSQL and through the client."""

import asyncio
from contextlib import ExitStack
from datetime import date
from types import SimpleNamespace

import pytest
from support import UNRELATED, chat, ids, served, texts

from retrieval import AgentMemory, Memory, Retriever, UnknownMemoryError, connect


@pytest.fixture(scope="module", params=["file", "database", "client"])
def opened(request, tmp_path_factory):
    with ExitStack() as stack:
        store = tmp_path_factory.mktemp("loop") / "m.db"
        if request.param == "database":
            store = stack.enter_context(request.getfixturevalue("postgres").database())
        api = stack.enter_context(Retriever(store=store, scope="ann", timezone="UTC"))
        if request.param == "client":
            api = stack.enter_context(connect(stack.enter_context(served(api)), scope="ann"))
        yield api


@pytest.fixture
def api(opened):
    for scope in opened.scopes():
        opened.erase(scope)
    return opened


async def test_a_turn_reads_two_scopes_and_writes_only_its_own(api):
    api.add("Ann is allergic to peanuts", scope="ann", tags=["health"], pinned=True)
    ports = ["The staging database listens on port 6543", "The mail relay uses port 2525"]
    api.add_many([*ports, *UNRELATED[::5]], scope="team")
    team = api.memories(scope="team")
    memory = AgentMemory(api, scope="ann", also_read=["team"])
    messages = chat(
        "I want to point my SQL client at the staging database",
        "Sure. You will need the VPN.",
        "which port is it on?",
    )
    prompt = await memory.context(messages, budget=1500)
    assert len(prompt) <= 1500 and "peanuts" in prompt.split("\n")[0] and "6543" in prompt
    assert prompt == api.context(messages, 1500, scope=["ann", "team"])
    new = await memory.observe(messages, session="chat-7")
    turns = [(one.speaker, one.session, one.text) for one in api.visible(new)]
    assert turns == [(one["role"], "chat-7", one["content"]) for one in messages]
    assert await memory.observe(messages, session="chat-7") == []
    assert (await memory.recall("port 6543", 1))[0].memory == team[0]
    assert api.memories(scope="team") == team and api.memories()[0].access_count == 1


async def test_the_same_id_in_two_scopes_is_never_confused(api):
    for scope in ("ann", "team"):
        api.add("Deploys are on Thursday", id="a", scope=scope)
    hits = await AgentMemory(api, also_read="team").recall("deploys")
    assert {(one.memory.scope, one.memory.access_count) for one in hits} == {
        ("ann", 1),
        ("team", 0),
    }


def test_only_what_was_said_is_observed_in_any_shape_of_message(api):
    messages = [
        {"role": "system", "content": "Be brief"},
        SimpleNamespace(
            type="human", content=[{"type": "text", "text": "Hello"}, {"type": "image"}]
        ),
        {"role": "assistant", "content": None, "tool_calls": [{}]},
        {"role": "tool", "content": "42"},
        SimpleNamespace(role="assistant", content="Hi"),
    ]
    unseen = api.new_turns(messages, session="s")
    assert api.count() == 0 and api.observe(messages, session="s") == ids(unseen)
    assert texts(api.memories()) == texts(unseen) == ["Hello", "Hi"]


@pytest.mark.parametrize(
    ("messages", "options", "error", "message"),
    [
        ([*chat("a"), {"role": "user"}], {}, ValueError, "Message 1 has no content"),
        ([{"role": "usre", "content": "a"}, *chat("a")], {}, ValueError, "Did you mean 'user'"),
        (["a"], {}, TypeError, "has no role"),
        ("a", {}, TypeError, "list of messages"),
        (chat("a") * 100_000, {}, ValueError, "the limit is 10,000"),
        (chat("a"), {"session": " "}, ValueError, "session must not be blank"),
        (chat("a"), {"scope": ["ann"]}, TypeError, "scope must be a string"),
        (chat("a"), {"facts": [{"text": "f", "tags": [5]}]}, TypeError, "tag must be a string"),
        (chat("a"), {"facts": [{"text": "f", "scope": "bo"}]}, ValueError, "its scope is 'bo'"),
        (chat("a"), {"facts": [{"text": "f", "supersedes": "x"}]}, UnknownMemoryError, "'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_transcript_is_refused_whole(api, messages, options, error, message):
    with pytest.raises(error, match=message):
        api.observe(messages, **{"session": "s"} | options)
    assert api.scopes() == []


async def test_an_extractor_replaces_a_fact_and_its_own_goes_with_the_turn(api):
    old = api.add("Ann drives a Honda Fit")
    api.observe(chat(*(f"I like driving my car, day {n}" for n in range(12))), session="earlier")
    api.add("The team's car is a Honda", scope="team")
    seen = []

    async def extractor(turns, related):
        seen.append((texts(turns), related))
        return [{"text": "Ann drives a Kia", "supersedes": old, "derived_from": [turns[0].id]}]

    memory = AgentMemory(api, also_read=["team"], extractor=extractor)
    messages = chat("I traded my car in for a Kia", "Congratulations!")
    first, second, fact = await memory.observe(messages, session="s")
    assert await memory.observe(messages, session="s") == []
    [(said, related)] = seen
    assert said == [one["content"] for one in messages]
    assert old in ids(related) and {one.scope for one in related} == {"ann"}
    assert ids(api.history(old)) == [old, fact] and ids(memory.working_memory) == [fact]
    assert (await memory.forget(second), await memory.forget(first)) == (1, 2)


async def test_an_observe_whose_extractor_fails_can_be_repeated(api):
    answers = [TimeoutError("the model is down"), "one string", [5], ["Ann has a cat"]]

    def extractor(turns, related):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    memory, messages = AgentMemory(api, extractor=extractor), chat("I have a cat", "Lovely")
    for error in (TimeoutError, TypeError, TypeError):
        with pytest.raises(error, match=r"down|extractor"):
            await memory.observe(messages, session="s")
        assert api.count() == 0
    *turns, fact = await memory.observe(messages, session="s")
    assert api.get(fact).derived_from == tuple(turns) and api.count() == 3


async def test_two_observes_at_once_store_the_facts_once(api):
    both_extracting = asyncio.Barrier(2)

    async def extractor(turns, related):
        await both_extracting.wait()
        return ["Ann has a cat"]

    memory = AgentMemory(api, extractor=extractor)
    found = await asyncio.gather(*(memory.observe(chat("I have a cat"), session="s") for _ in "ab"))
    assert sorted(map(len, found)) == [0, 2] and api.count() == 2


async def test_remember_repeats_nothing_and_hints_at_what_has_changed(api):
    api.add_many(UNRELATED[::3])
    memory = AgentMemory(api)
    old = await memory.remember("Ann drives a Honda Fit", tags=["car"], metadata={"a": 1})
    again = await memory.remember(
        " ann DRIVES a\nHonda Fit", tags=["own"], metadata={"b": 2}, pinned=True
    )
    assert (old.is_new, again.id, again.is_new) == (True, old.id, False)
    kept = api.get(old.id)
    assert (kept.text, kept.tags, kept.pinned) == ("Ann drives a Honda Fit", ("car", "own"), True)
    assert kept.metadata == {"a": 1, "b": 2}
    new = await memory.remember("Ann traded her car in for a Kia")
    assert new.is_new and ids(new.related)[0] == old.id and len(new.related) <= 3
    await memory.update(new.id, supersedes=old.id)
    assert (await memory.remember("Ann drives a Honda Fit")).is_new


def test_another_speaker_date_or_id_makes_a_new_memory(api):
    first = api.remember("Took the pill", timestamp="2026-03-01T08:00")
    for fields in ({}, {"timestamp": date(2026, 3, 1)}, {"timestamp": "2026-03-01T08:00Z"}):
        assert api.remember("Took the pill", **fields)[:2] == (first.id, False)
    others = [{"timestamp": "2026-03-02"}, {"timestamp": "2026-03-01T20:00"}, {"speaker": "Bo"}]
    for fields in (*others, {"id": "own"}):
        assert api.remember("Took the pill", **fields).is_new, fields
    api.add("On a diet", expires_at="2020-01-01")
    assert api.remember("On a diet").is_new and api.remember("Took the pill?").is_new


def test_a_repeat_never_brings_back_what_it_had_replaced(api):
    api.add_many([Memory("Lives in Oslo", id="a"), Memory("Lives in Bern", id="b")])
    rome = api.remember("Lives in Rome", supersedes="a").id
    assert api.remember("Lives in Rome", supersedes="a")[:2] == (rome, False)
    api.remember("Lives in Rome", supersedes="b")
    assert api.visible(["a", "b"]) == []


def test_delete_where_erases_what_passes_and_what_rests_on_it(api):
    api.add_many(
        [
            {"id": "a", "text": "a", "tags": ["x"], "timestamp": "2026-01-01"},
            {"id": "b", "text": "b", "tags": ["x"], "timestamp": None},
            {"id": "c", "text": "c", "derived_from": ["a"]},
            {"id": "d", "text": "d", "pinned": True},
            {"id": "a", "text": "a", "tags": ["x"], "scope": "bo"},
        ]
    )
    for empty in (
        None,
        {},
        {"$and": []},
        {"$or": [{"id": "a"}, {}]},
        {"id": {"$nin": []}},
        {"tags": {"$all": []}},
    ):
        with pytest.raises(ValueError, match="empty"):
            api.delete_where(empty)
    assert api.delete_where({"speaker": "nobody"}) == api.delete_where({"id": "a"}, scope="no") == 0
    assert (
        api.delete_where({"tags": {"$contains": "x"}, "timestamp": {"$lt": date(2026, 2, 1)}}) == 2
    )
    assert api.delete_where({"pinned": False}) == 1
    assert ids(api.memories()) == ["d"] and api.count(scope="bo") == 1


def test_neighbours_follow_a_session_and_scopes_follow_a_prefix(api):
    first, second, third = api.observe(chat("one", "two", "three"), session="s")
    alone = api.add("no session", scope="ann")
    beside = api.neighbours([first, second, alone, "unknown"])
    named = {name: [one and one.id for one in pair] for name, pair in beside.items()}
    assert named == {first: [None, second], second: [first, third], alone: [None, None]}
    api.add_many({"text": "x", "scope": scope} for scope in ("an", "a%", "bann"))
    assert (api.scopes(prefix="an"), api.scopes(prefix="a%")) == (["an", "ann"], ["a%"])
