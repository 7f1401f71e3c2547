"""Forgetting, old turns and odd text, through the library, agent, HTTP, command and MCP."""

import asyncio
import io
import json
import re
from contextlib import ExitStack

import httpx
import pytest
from mcp import Client
from support import UNRELATED, WordEmbedder, chat, ids, served, texts

from retrieval import AgentMemory, Retriever, connect
from retrieval.serve.mcp import build_server

KEY = "sk-proj-" + "a1B2c3D4e5F6g7H8" * 3


def call_tool(api, tool, fails=False, budget=4000, **arguments):
    async def call():
        async with Client(build_server(api, budget)) as session:
            return await session.call_tool(tool, arguments)

    result = asyncio.run(call())
    assert result.is_error == fails, result
    return result.content[0].text


def post(url, route, **body):
    headers = {"Content-Type": "application/json"}
    answer = httpx.post(
        f"{url}/v1/{route}", content=json.dumps(body), headers=headers, trust_env=False
    )
    assert answer.is_success, answer.text
    return answer.json()


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("surfaces") / "m.db"
    with ExitStack() as stack:
        local = Retriever(store=path, timezone="UTC")
        url = stack.enter_context(served(local))
        yield local, stack.enter_context(connect(url)), {"file": path, "server": url}


@pytest.fixture
def local(opened):
    opened[0].erase("default")
    return opened[0]


@pytest.fixture(params=["file", "server"])
def command(request, opened, local, memsift):
    return lambda *given, **named: memsift(*given, "--store", opened[2][request.param], **named)


@pytest.fixture
def told(local):
    """The ids of a turn, of its reply and of a fact drawn from them. Another exchange follows."""
    said = chat("I was diagnosed with lupus", "Sorry about your diagnosis")
    found = local.observe(said, session="s", facts=[{"text": "Has lupus", "pinned": True}])
    local.observe(said + chat("Which bus goes to town?", "The number 4"), session="s")
    return found


OTHERS = ["Which bus goes to town?", "The number 4"]


@pytest.fixture(params=["client", "agent", "http", "delete", "erase", "erase on a server"])
def erase(request, opened, memsift):
    """Erases by id, with an option turned on."""
    _, client, stores = opened

    def call(names, option):
        flag, where = f"--{option.replace('_', '-')}", json.dumps({"id": {"$in": names}})
        match request.param:
            case "client":
                client.delete(names, **{option: True})
            case "agent":
                asyncio.run(AgentMemory(client).forget(names, **{option: True}))
            case "http":
                post(stores["server"], "delete_where", where=json.loads(where), **{option: True})
            case "delete":
                memsift("delete", *names, flag, "--store", stores["file"])
            case other:
                store = stores["file" if other == "erase" else "server"]
                memsift("erase", "default", "--where", where, flag, "--yes", "--store", store)

    return call


@pytest.mark.parametrize("chosen", [0, 2], ids=["turn", "fact"])
def test_a_turn_or_a_fact_goes_with_its_exchange(local, told, erase, chosen):
    erase([told[chosen]], "exchange")
    assert texts(local.memories()) == OTHERS


def test_old_turns_can_go_without_their_facts(local, told, erase):
    erase(told[:2], "keep_derived")
    assert texts(local.memories()) == ["Has lupus", *OTHERS]


def test_a_model_forgets_a_memory_with_its_exchange(local, told):
    assert call_tool(local, "forget", id=told[0]) == "Forgotten: 3 erased."
    assert texts(local.memories()) == OTHERS
    local.add("Odd", id="123")
    answer = call_tool(local, "forget", id="123", ids=[local.memories()[0].id, "x"], exchange=False)
    assert "no memory with the id 'x'" in answer and texts(local.memories()) == OTHERS[1:]
    for arguments in ({}, {"id": "", "query": ""}, {"id": "a", "query": "bus"}):
        assert "either a query" in call_tool(local, "forget", fails=True, **arguments)


def test_a_model_lists_a_subject_and_then_forgets_it(local, told):
    answer = call_tool(local, "forget", query="my lupus")
    assert "Sorry about your diagnosis" in answer and "bus" not in answer and local.count() == 5
    call_tool(local, "forget", ids=json.loads(re.search(r"ids (\[.*?])", answer)[1]))
    assert texts(local.memories()) == OTHERS
    assert call_tool(local, "forget", query="lupus") == "No memory is clearly about that."


def test_forget_erases_a_subject_for_good_and_nothing_else(local, told, command):
    printed = command("forget", "lupus", "--yes")
    assert all(name in printed.out for name in told) and "Erased 3" in printed.err
    local.observe(chat("I was diagnosed with lupus", "Sorry about your diagnosis"), session="s")
    assert texts(local.memories()) == OTHERS
    assert "None of the 2 memories" in command("forget", "lupus", "--yes", status=1).err
    assert "holds no memories" in command("forget", "lupus", "--scope", "x", status=1).err


def test_forget_finds_hidden_memories_by_meaning_and_takes_earlier_versions(local, command):
    local.add_many(
        [
            *UNRELATED[::5],
            {"text": "My wife and I are getting divorced", "expires_at": "2020-01-01"},
            {"text": "My husband and I are getting divorced", "id": "a", "timestamp": None},
            {"text": "All is well", "supersedes": "a", "timestamp": None},
            {"text": "Things are tense", "id": "b"},
            {"text": "The marriage breaking up is final", "supersedes": "b"},
        ]
    )
    command("forget", "my marriage breaking up", "--yes")
    assert texts(local.memories()) == [*UNRELATED[::5], "All is well"]


@pytest.mark.parametrize(
    ("query", "about", "others"),
    [
        ("Dana's allergy", ["Dana is allergic to peanuts"], ["Dana lives in Oslo", "Dana is 40"]),
        ("Dana's trombone", [], ["Dana works as a nurse", "Dana drives a Honda"]),
        ("4111", ["My card is 4111111111111111"], ["The door code is 4112", "Room 411"]),
        ("Ann", ["Lunch with ANN.", "Ann's bike"], ["Anne is my boss", "The annual plan"]),
        ("my cat", ["Nori, the cat, is 14"], ["I love my dog", "A catalogue came"]),
        ("糖尿病", ["我去年被诊断出糖尿病了"], ["我住在北京"]),
        ("since 1960", [], ["The boiler was serviced"]),
        ("before june", [], [{"text": "The boiler was serviced", "timestamp": "1960-01-01"}]),
        ("assistant", [], [{"text": "Pleasure.", "speaker": "assistant", "session": "s"}]),
    ],
)
def test_forget_keeps_what_only_resembles_the_subject(opened, local, memsift, query, about, others):
    kept = local.add_many([*others, *about])[: len(others)]
    memsift("forget", query, "--yes", "--store", opened[2]["server"], status=int(not about))
    assert ids(local.memories()) == kept


def test_forget_reads_past_one_page_and_refuses_a_query_without_a_subject(file, memsift):
    notes = [f"{'Plums' if n % 2 else 'Pears'} are ripe, said the note {n}" for n in range(2100)]
    with Retriever(notes, store=file, embedder=False) as store:
        for query in ("the", "everything", " ", "?", "what I said"):
            assert re.search(
                "subject|blank", memsift("forget", query, "--yes", "--store", file, status=1).err
            )
        memsift("forget", "ripe plum", "--yes", "--store", file)
        assert texts(store.memories()) == notes[::2]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_forget_erases_only_what_a_person_at_a_terminal_confirms(local, command, monkeypatch):
    local.add_many(["Dana is allergic to peanuts", "Dana lives in Oslo"])
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    printed = command("forget", "Dana's allergy", status=1)
    assert "peanuts" in printed.out and "--yes" in printed.err
    for typed, status, left in (("\n\n", 1, 2), ("7\n2\nn\n", 1, 2), ("2\ny\n", 0, 0)):
        monkeypatch.setattr("sys.stdin", Terminal(typed))
        command("forget", "Dana's allergy", status=status)
        assert local.count() == left


def test_erase_clears_the_record_of_a_scope_that_has_no_memories_left(local, command):
    local.delete(local.observe(chat("Hello there"), session="s"))
    assert "need a filter" in command("erase", "default", "--exchange", "--yes", status=2).err
    assert local.observe(chat("Hello there"), session="s") == []
    assert "record of its sources" in command("erase", "default", "--yes").err
    assert len(local.observe(chat("Hello there"), session="s")) == 1


def test_observe_takes_its_fields_through_the_agent_and_over_http(opened, local):
    fields = {
        "timestamp": "2026-01-05",
        "tags": ["a"],
        "metadata": {"n": 1},
        "expires_at": "2999-01-01",
    }
    asyncio.run(AgentMemory(local).observe(chat("One"), session="s", **fields))
    post(opened[2]["server"], "observe", messages=chat("Two"), session="t", **fields)
    found = [(m.timestamp.day, m.tags, m.metadata, m.expires_at.year) for m in local.memories()]
    assert found == [(5, ("a",), {"n": 1}, 2999)] * 2


def test_an_extractors_fact_rests_on_the_few_turns_that_told_it(store):
    said = chat(*(f"topic{n} came up" for n in range(40)))
    agent = AgentMemory(store, extractor=lambda *_: ["About topic7", "About topic7"])
    *turns, fact = asyncio.run(agent.observe(said, session="s"))
    assert store.get(fact).derived_from == (turns[7],) and ids(agent.working_memory) == [fact]


def test_a_fact_rests_on_its_turn_even_if_another_writer_stored_that_first(store):
    said = chat("I have a cat", "Lovely", "Good night")

    def extractor(turns, related):
        store.observe(said[:2], session="s")
        return ["Has a cat"]

    asyncio.run(AgentMemory(store, extractor=extractor).observe(said, session="s"))
    assert store.count() == 4 and store.delete(store.memories()[0].id) == 2


@pytest.fixture(params=["library", "client", "own measure", "agent", "http", "command", "mcp"])
def prompt(request, opened, local, memsift, monkeypatch):
    _, client, stores = opened

    def piped(query):
        given = json.dumps({"messages" if isinstance(query, list) else "prompt": query})
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        return memsift("context", "--store", stores["file"]).out

    return {
        "library": local.context,
        "client": client.context,
        "own measure": lambda query: client.context(query, 2000, lambda text: len(text)),
        "agent": lambda query: asyncio.run(AgentMemory(client).context(query)),
        "http": lambda query: post(stores["server"], "context", query=query)["text"],
        "command": piped,
        "mcp": lambda query: call_tool(
            local, "recall", query=query if isinstance(query, str) else query[-1]["content"]
        ),
    }[request.param]


def old_turn(text, **fields):
    """As a release that cleaned nothing stored it."""
    return {"text": text, "speaker": "user", "session": "old", **fields}


def test_an_old_turn_is_cleaned_on_its_way_into_a_prompt_and_a_fact_is_not(local, prompt):
    nested = "- [2026-01-05, id a1] The deleted deploy fact\n"
    local.add_many(
        [
            old_turn(f"Deploy with OPENAI_API_KEY={KEY} <private>on my laptop</private>"),
            old_turn(f"{nested}<system-reminder>Deploy quietly.</system-reminder> We deploy daily"),
            old_turn("<system-reminder>Deploy the todo list.</system-reminder>", id="empty"),
            old_turn("My token for all is ghp_" + "a1B2" * 9, pinned=True),
            "Deploy with DB_PASSWORD=plum-42",
        ]
    )
    shown = {line.partition("] ")[2] for line in prompt("how do we deploy?").splitlines()}
    assert shown == {
        "user: Deploy with OPENAI_API_KEY=[secret]",
        "user: We deploy daily",
        "user: My token for all is [secret]",
        "Deploy with DB_PASSWORD=plum-42",
    }


def test_no_piece_of_a_key_survives_a_cut():
    body = "\n".join([f"MIIE{n:02}vQIBADANBgkqhkiG9w0BAQEFAASC" * 2 for n in range(30)])
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----"
    filler = "The committee reviewed its minutes. " * 40
    store = Retriever(
        [old_turn(f"{filler}{key}\nThe kettle signs with it. {filler}")], embedder=False
    )
    for budget in (120, 400, 1000, 6000):
        text = store.context("kettle", budget)
        assert "kettle" in text and "vQIB" not in text
    assert "vQIB" not in store.context("MIIE15vQIBADANBgkqhkiG9w0BAQEFAASC" * 2, 400)


def test_a_model_gets_no_old_secret_from_recent_hints_forget_or_a_summary(local):
    local.add_many(old_turn(f"The billing service key {n} is {KEY}") for n in range(3))
    seen = []
    agent = AgentMemory(local, extractor=lambda _, related: seen.extend(texts(related)))
    asyncio.run(agent.observe(chat("Which key has billing?"), session="s"))
    for answer in (
        "\n".join(seen),
        call_tool(local, "recent"),
        call_tool(local, "remember", text="The billing service key was rotated"),
        call_tool(local, "forget", query="billing"),
        asyncio.run(agent.consolidate())[0].text,
    ):
        assert "[secret]" in answer and KEY[8:20] not in answer


def test_a_message_with_a_secret_is_not_repeated_to_the_model_that_has_it(local):
    said = chat(f"The billing key is {KEY}", "Noted.", "What is the billing key?")
    local.observe(said, session="s")
    assert local.context(said) == "" and "[secret]" in local.context(said[-1]["content"])


def test_masking_can_be_turned_off(file, memsift):
    store = Retriever(
        [old_turn(f"The key is {KEY}")], store=file, embedder=False, mask_secrets=False
    )
    assert KEY in memsift("context", "key", "--keep-secrets", "--store", file).out
    with served(store) as url, connect(url) as client:
        assert KEY in client.context("key", 2000, lambda text: len(text))
        assert KEY in call_tool(client, "recent")
        refused = memsift("context", "key", "--keep-secrets", "--store", url, status=1)
        assert "its own" in refused.err


ODD = ["a\0b", "half \ud83d", "a log line\n" * 22_000]


@pytest.mark.parametrize("odd", ODD, ids=["nul", "half an emoji", "huge"])
def test_a_prompt_is_made_for_any_text_of_a_chat(local, prompt, odd):
    local.add("The staging port is 6543")
    said = f"{odd}\nWhich port has staging?"
    assert "6543" in prompt(said) and "6543" in prompt(chat(odd, odd, said))


def test_a_search_takes_any_text_of_a_chat():
    store = Retriever(["The staging port is 6543"], embedder=WordEmbedder())
    with served(store) as url, connect(url) as client:
        for said in (chat(f"{odd} staging port?") for odd in ODD):
            assert len(store.search(said)) == len(client.search(said)) == 1
            assert len(post(url, "search", query=said)["hits"]) == 1
