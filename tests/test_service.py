"""What a service needs: grants, revocation, a log of calls, an export and retention."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from support import chat, served, texts

from retrieval import Retriever, StoreError, connect
from retrieval.formats import import_file
from retrieval.serve import access
from retrieval.serve.access import Tokens, digest
from retrieval.serve.metrics import Metrics
from retrieval.serve.routes import build_routes

READER, TEAM, ADMIN = (f"{name}-token-0123456789" for name in ("reader", "team", "admin"))
GRANTS = {READER: {"scopes": ["ann"], "read_only": True}, TEAM: {"prefixes": ["a"]}, ADMIN: "*"}
SECRET = "The locker code is 5531"
_ID, _IDS, _QUERY = {"id": "m"}, {"ids": ["m"]}, {"query": "locker code"}
_CHAT = {"messages": chat("Hello there"), "session": "s"}
READS = {
    **{name: {} for name in ("pins", "count", "clusters", "memories", "export", "inspect_list")},
    **dict.fromkeys(["get", "history", "related", "inspect_history"], _ID),
    **dict.fromkeys(["visible", "exchanges", "neighbours"], _IDS),
    **dict.fromkeys(["search", "context", "findings", "inspect_search", "inspect_context"], _QUERY),
    "search_many": {"queries": ["locker"]},
    "explain": _ID | _QUERY,
    "new_turns": _CHAT,
}
WRITES = {
    "add": {"memories": ["A note"]},
    "remember": {"text": "A note"},
    "observe": _CHAT,
    "update": _ID | {"pinned": True},
    "record_access": _IDS,
    "brief": {"turn": "locker code", "occasion": "turn", "session": "s", "budget": 500},
    "delete": _IDS,
    "delete_where": {"where": _ID},
    "erase": {},
}
WITHOUT_SCOPE = {"scopes", "settings", "inspect_server"}


@pytest.fixture
def memory(file):
    items = [{"id": "m", "text": SECRET, "scope": name} for name in ("ann", "bob")]
    return Retriever(items, store=file, timezone="UTC")


def call(url, token, route, body=None):
    headers = {"Authorization": f"Bearer {token}"}
    method = "GET" if body is None else "POST"
    return httpx.request(method, f"{url}/v1/{route}", json=body, headers=headers, trust_env=False)


def test_every_route_is_among_those_whose_limits_are_tested():
    routes = build_routes(Retriever(embedder=False), Metrics()).routes
    assert {one.path.removeprefix("/v1/") for one in routes} == {*READS, *WRITES, *WITHOUT_SCOPE}


def test_a_tokens_limits_hold_on_every_route(memory):
    with served(memory, GRANTS) as url, httpx.Client(base_url=f"{url}/v1", trust_env=False) as http:

        def status(token, route, scope):
            body = (READS | WRITES)[route] | {"scope": [scope] if route == "brief" else scope}
            headers = {"Authorization": f"Bearer {token}"}
            return http.post(route, json=body, headers=headers).status_code

        before = [memory.memories(scope=name) for name in ("ann", "bob")]
        for route in READS | WRITES:
            refused = [status(token, route, "bob") for token in ("unknown", READER, TEAM)]
            assert refused == [401, 403, 403], route
            assert status(READER, route, "ann") == (200 if route in READS else 403), route
        assert [memory.memories(scope=name) for name in ("ann", "bob")] == before
        for route in WITHOUT_SCOPE:
            assert call(url, "unknown", route).status_code == 401
            assert "bob" not in call(url, TEAM, route).text
        assert connect(url, READER).read_only and not connect(url, TEAM).read_only
        assert http.get(f"{url}/metrics", headers={"Authorization": f"Bearer {TEAM}"}).is_error
        assert {status(TEAM, route, "ann") for route in READS | WRITES} == {200}


def test_a_change_to_the_tokens_needs_no_restart(memory, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(access, "_RELOAD_SECONDS", 0)
    (tokens := tmp_path / "tokens.json").write_text(json.dumps({READER: "*"}))

    def accepted():
        return [one for one in (READER, TEAM, "") if call(url, one or "x", "scopes").is_success]

    with served(memory, tokens) as url:
        tokens.write_text(json.dumps({TEAM: "*"}))
        assert accepted() == [TEAM]
        tokens.write_text(json.dumps({TEAM: "*", READER: "*"})[:-1])
        assert accepted() == [TEAM] and len(caplog.messages) == 1 and READER not in caplog.text
        tokens.unlink()
        assert accepted() == [TEAM]
        tokens.write_text("{}")
        assert accepted() == []


@pytest.mark.parametrize(
    "grant",
    ["ann", None, {"readonly": True}, {"read_only": "yes"}, {"prefixes": [""]}, {"prefixes": "a"}],
)
def test_a_mistyped_grant_is_refused(grant, tmp_path):
    (tokens := tmp_path / "tokens.json").write_text(json.dumps({READER: grant}))
    with pytest.raises(ValueError, match="must map each token"):
        Tokens(file=tokens)


def test_the_log_says_who_called_what_and_holds_no_text(memory, tmp_path):
    with served(memory, GRANTS, access_log=str(log := tmp_path / "access.log")) as url:
        connect(url, TEAM, scope="ann").add(SECRET)
        call(url, READER, "search", {"scope": ["ann", "b\nob"], "query": SECRET})
        call(url, "unknown", "get", {"scope": "ann", "id": "m"})
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(one["token"], one["route"], one["scopes"], one["status"]) for one in lines[1:]] == [
        (digest(TEAM)[:12], "/v1/add", ["ann"], 200),
        (digest(READER)[:12], "/v1/search", ["ann", "b\nob"], 403),
        (None, "/v1/get", [], 401),
    ]
    assert "locker" not in log.read_text() and log.stat().st_mode & 0o777 == 0o600


def test_one_users_export_is_streamed_and_imports_back(memory, tmp_path):
    memory.add("Zoë " * 100_000, scope="ann", id="long")
    expected = memory.memories(scope="ann")
    with served(memory, GRANTS) as url:
        answer = call(url, READER, "export", {"scope": "ann"})
        assert call(url, ADMIN, "export", {}).status_code == 422
    assert answer.headers["transfer-encoding"] == "chunked"
    (path := tmp_path / "ann.jsonl").write_bytes(answer.content)
    import_file(copy := Retriever(embedder=False), path)
    assert (copy.scopes(), copy.memories(scope="ann")) == (["ann"], expected)


def test_purge_keeps_pins_and_facts_however_often_it_runs(shared, memsift):
    old = datetime.now(UTC) - timedelta(days=31)
    with Retriever(store=shared, embedder=False) as memory:
        fact = {"text": "Ann lives in Oslo", "speaker": "user", "session": "old", "timestamp": old}
        said = chat("I live in Oslo", "Noted", "Call me Ann")
        turns = memory.observe(said, session="old", timestamp=old, facts=[fact])
        memory.update(turns[2], pinned=True)
        memory.observe(chat("A new turn"), session="new")
        memory.add("An old note", timestamp=old)
        memory.add("Gone", scope="other", expires_at=old)
        memory.add("Not yet", scope="other", expires_at="2999-01-01")
        aged = ("purge", "--store", shared, "--turns-older-than", "30d")
        assert memsift(*aged, "--dry-run").out == "Would erase 3 memories from 2 scopes.\n"
        assert memsift(*aged[:3]).out == "Erased 1 memory from 1 scope.\n"
        assert [memsift(*aged).out[:8] for _ in range(2)] == ["Erased 2", "Erased 0"]
        assert memory.observe(said, session="old") == []
        kept = ["Call me Ann", "Ann lives in Oslo", "A new turn", "An old note"]
        assert (texts(memory.memories()), memory.count(scope="other")) == (kept, 1)
    assert "30d" in memsift(*aged[:4], "30", status=2).err


def test_purge_runs_beside_a_busy_server(file, memsift):
    memory = Retriever(store=file, embedder=False)
    memory.add_many({"text": f"old {at}", "expires_at": "2020-01-01"} for at in range(4500))
    with served(memory, GRANTS) as url, ThreadPoolExecutor(1) as thread:
        purging, client = thread.submit(memsift, "purge", "--store", file), connect(url, ADMIN)
        added = []
        while not (purging.done() and added):
            added.append(client.add("new"))
            assert client.search("new")
            time.sleep(0.01)
        assert "4,500" in purging.result().out and client.count() == len(added)
        with pytest.raises(StoreError, match="token is read-only"):
            connect(url, READER, scope="ann").erase("ann")
