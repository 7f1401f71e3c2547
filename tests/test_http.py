import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import NOW, UNRELATED, example, serving

from retrieval import Retriever

ADMIN, ANN = "admin-token-0123456789", "ann-token-0123456789"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def post(client, route, status=200, headers=None, **body):
    response = client.post(f"/v1/{route}", json=body, headers=headers)
    assert response.status_code == status, response.text
    return response.json()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "m.db"
    with Retriever(UNRELATED, store=path, timezone="UTC") as store:
        store.add("The locker code is 5531", id="secret", scope="bo")
    return path


@pytest.fixture(scope="module")
def open_server(path):
    with serving("--store", path, "--max-request-mb", 1) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(path):
    (tokens := path.with_name("tokens.json")).write_text(json.dumps({ANN: ["ann"]}))
    with serving(
        "--store", path, "--tokens", tokens, "--workers", 2, MEMSIFT_TOKEN=ADMIN
    ) as client:
        yield client


def test_every_call_has_a_route(open_server, path):
    def call(route, status=200, **body):
        return post(open_server, route, status, scope="a/b ü", **body)

    old = {"id": "old/1", "text": "Deploy day is Tuesday", "timestamp": None, "speaker": "Ann"}
    _, new = call("add", memories=[old, {"text": "Deploy day is Thursday", "supersedes": "old/1"}])[
        "ids"
    ]
    found = call("search", query="deploy", now=NOW)
    [hit] = Retriever(store=path).search("deploy", scope="a/b ü", now=NOW)
    assert [(one["id"], one["score"], one["signals"]) for one in found["hits"]] == [
        (new, hit.score, hit.signals)
    ]
    assert call("search_many", queries=["deploy"], now=NOW)["results"] == [found]
    assert call("explain", query="deploy", id="old/1")["outcome"] == "superseded"
    updated = call("update", id="old/1", importance=0, speaker=None)
    assert (updated["text"], updated["speaker"], updated["timestamp"]) == (old["text"], None, None)
    assert call("get", id="old/1") == updated == call("history", id=new)["memories"][0]
    assert [one["id"] for one in call("memories", order="newest")["memories"]] == [new, "old/1"]
    assert (
        call("count", where={"importance": 0})
        == call("delete", ids=["old/1"])
        == call("erase")
        == {"count": 1}
    )
    assert "no memory" in call("get", 404, id=new)["detail"]
    assert "Did you mean 'type'" in call("count", 422, where={"tpye": "x"})["detail"]
    assert "kk" in call("search", 422, query="x", kk=1)["detail"]


def test_the_manuals_commands_work(open_server):
    script = example("serving.md", "sh", "curl").replace(
        "http://127.0.0.1:8321", str(open_server.base_url)
    )
    done = subprocess.run(
        ["sh", "-ec", script], capture_output=True, text=True, env=os.environ | {"no_proxy": "*"}
    )
    assert '"text": "Dana is allergic to peanuts"' in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "example.org"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_other_pages_can_neither_read_nor_write(open_server, headers, status):
    post(open_server, "erase", status, headers, scope="bo")
    post(open_server, "search", status, headers, scope="bo", query="locker")
    preflight = open_server.options(
        "/v1/erase", headers=headers | {"Access-Control-Request-Method": "POST"}
    )
    assert "access-control-allow-origin" not in preflight.headers
    assert "frame-ancestors 'none'" in open_server.get("/").headers["content-security-policy"]
    assert post(open_server, "count", scope="bo") == {"count": 1}


def test_a_large_or_broken_body_is_refused(open_server):
    large = json.dumps({"memories": ["x" * (1 << 20)]}).encode()
    bodies = [(large, 413), (iter([large[:9], large[9:]]), 413), (b"{", 400), (b"[" * 99_999, 400)]
    bodies += [(b'{"memories": ["\\ud800"]}', 422), (b'{"\\ud800": 1}', 422)]
    for body, status in bodies:
        response = open_server.post(
            "/v1/add", content=body, headers={"Content-Type": "application/json"}
        )
        assert (response.status_code, "detail" in response.json()) == (status, True)
        assert ("at most 1,048,576 bytes" in response.text) == (status == 413)


def test_another_address_needs_a_token(memsift, path, monkeypatch):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("It would have listened."))
    assert "MEMSIFT_TOKEN" in memsift("serve", "--store", path, "--host", "0.0.0.0", status=2).err
    monkeypatch.setenv("MEMSIFT_TOKEN", "")
    assert "16 to 512" in memsift("serve", "--store", path, "--host", "0.0.0.0", status=1).err


def test_a_token_gets_nothing_of_another_scope_by_any_route(guarded):
    schema = guarded.get("/openapi.json").json()
    values = {
        "id": "secret",
        "ids": ["secret"],
        "query": "locker",
        "queries": ["locker"],
        "memories": ["x"],
        "text": "The locker code",
        "messages": [{"role": "user", "content": "locker"}],
        "session": "s",
        "where": {"id": "secret"},
    }
    routes = {name[4:]: one["post"] for name, one in schema["paths"].items() if "post" in one}
    assert len(routes) == 24
    for route, operation in routes.items():
        model = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].split(
            "/"
        )[-1]
        body = {
            name: values.get(name)
            for name in schema["components"]["schemas"][model].get("required", [])
        }
        for headers, status in ((bearer(ANN), 403), (bearer("wrong"), 401), (None, 401)):
            post(guarded, route, status, headers, **body | {"scope": "bo"})
        own = guarded.post(f"/v1/{route}", json=body | {"scope": "ann"}, headers=bearer(ANN))
        assert own.status_code in (200, 404) and "5531" not in own.text
    post(guarded, "add", 422, bearer(ANN), scope="ann", memories=[{"text": "x", "scope": "bo"}])
    items = [{"text": "x", "scope": "ann"}, {"text": "x", "scope": "bo"}]
    post(guarded, "add", 403, bearer(ANN), memories=items)
    post(guarded, "add", 403, bearer(ANN), memories=[items[0], "for the default scope"])
    observed = {"messages": values["messages"], "session": "other", "facts": items[1:]}
    post(guarded, "observe", 422, bearer(ANN), scope="ann", **observed)
    for route, name in [
        ("search", "query"),
        ("search_many", "queries"),
        ("context", "query"),
        ("related", "id"),
    ]:
        post(guarded, route, 403, bearer(ANN), scope=["ann", "bo"], **{name: values[name]})
    post(guarded, "pins", 403, bearer(ANN), scope=["ann", "bo"])
    post(guarded, "pins", 422, bearer(ANN), scope=[])
    post(guarded, "count", 403, bearer(ANN))
    post(guarded, "add", 200, bearer(ANN), scope="ann", memories=["mine"])
    assert guarded.get("/v1/scopes", headers=bearer(ANN)).json() == {"scopes": ["ann"]}
    assert [guarded.get("/metrics", headers=one).status_code for one in (None, bearer(ANN))] == [
        401,
        403,
    ]
    assert post(guarded, "count", 200, bearer(ADMIN), scope="bo") == {"count": 1}


def test_metrics_add_up_over_workers(guarded):
    def total(prefix):
        lines = guarded.get("/metrics", headers=bearer(ADMIN)).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))

    names = [
        "memsift_rerank_total",
        *(f'memsift_search_stage_seconds_count{{stage="{s}"' for s in ("embed", "rerank")),
    ]
    before = list(map(total, names))
    for _ in range(12):
        post(
            guarded,
            "search",
            200,
            bearer(ADMIN) | {"Connection": "close"},
            query="a cat",
            rerank=True,
        )
    assert list(map(total, names)) == [one + 12 for one in before]
    assert total('memsift_request_seconds_count{route="/v1/search",status="200"') >= 12


def test_32_clients_get_no_error_and_lose_no_write(guarded):
    """Set LOAD_SECONDS for a longer run."""
    deadline = time.monotonic() + float(os.environ.get("LOAD_SECONDS", 5))

    def work(number):
        written, scope = [], f"load{number % 4}"
        with httpx.Client(
            base_url=guarded.base_url,
            headers=bearer(ADMIN),
            timeout=60,
            trust_env=False,
            verify=False,
        ) as client:
            while not written or time.monotonic() < deadline:
                marker = f"c{number}n{len(written)}x"
                written += post(client, "add", scope=scope, memories=[f"note {marker}"])["ids"]
                assert (
                    post(client, "search", scope=scope, query=marker)["hits"][0]["id"]
                    == written[-1]
                )
        return len(written)

    with ThreadPoolExecutor(32) as pool:
        acknowledged = sum(pool.map(work, range(32)))
    assert (
        sum(post(guarded, "count", 200, bearer(ADMIN), scope=f"load{n}")["count"] for n in range(4))
        == acknowledged
    )


def test_schemathesis_finds_no_server_error(tmp_path):
    Retriever([{"text": "a note", "id": "0"}], store=tmp_path / "m.db", embedder=False).close()
    with serving("--store", tmp_path / "m.db") as client:
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{client.base_url}/openapi.json",
        ]
        command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
        command += [
            "--max-examples",
            os.environ.get("FUZZ_EXAMPLES", "10"),
            "--phases",
            "coverage,fuzzing",
        ]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env=os.environ | {"no_proxy": "*"},
        )
    assert done.returncode == 0 and "Tested: 28" in done.stdout, done.stdout + done.stderr


def test_a_read_only_server_refuses_writes(path):
    with serving("--store", path, "--read-only") as client:
        assert "read-only" in post(client, "add", 403, memories=["x"])["detail"]
        assert client.get("/health").is_success and post(client, "search", query="cat")["hits"]
