import json
import os
import re
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from support import MEMSIFT, UNRELATED, example, python_command, served

from retrieval import Retriever
from retrieval.embed.base import STOCK_MODEL
from retrieval.serve.mcp import build_server


def client(folder, **environment):
    """Started as the manual says."""
    [server] = json.loads(example("agents.md", "json", "mcpServers"))["mcpServers"].values()
    arguments = [*MEMSIFT[1:], *server["args"]]
    environment = os.environ | environment
    arguments[arguments.index("--store") + 1] = str(folder / "m.db")
    return Client(StdioServerParameters(command=MEMSIFT[0], args=arguments, env=environment))


async def test_the_official_client_drives_a_subprocess(tmp_path):
    with Retriever(store=tmp_path / "m.db") as store:
        other = store.add("The locker code is 5531", scope="someone else")
    async with client(tmp_path) as session:

        async def call(tool, fails=False, **arguments):
            result = await session.call_tool(tool, arguments)
            assert result.is_error == fails, result
            return result.content[0].text

        tools = (await session.list_tools()).tools
        assert [tool.name for tool in tools] == "remember recall recent get update forget".split()
        assert not any("scope" in tool.input_schema["properties"] for tool in tools)
        name = re.search(r"id (\w+)", await call("remember", text="Dana is allergic to peanuts"))[1]
        await call("update", id=name, text="Dana is allergic to walnuts")
        assert f"id {name}] Dana is allergic to walnuts" in await call(
            "recall", query="Dana's allergy"
        )
        assert "Nothing relevant" in await call("recall", query="locker code")
        refused = await call("recall", fails=True, query="locker code", scope="someone else")
        assert "no argument 'scope'" in refused
        assert "no memory" in await call("forget", fails=True, id=other)
        assert "from 0 to 1" in await call("remember", fails=True, text="x", importance=9)
        await call("remember", text="Dana wrote about her allergy at length. " * 2000)
        assert len(await call("recall", query="Dana's allergy")) <= 6000
        await call("forget", id=name)
    assert Retriever(store=tmp_path / "m.db").get(name, scope="me") is None


async def test_the_handshake_needs_no_model(tmp_path):
    Retriever(["a note"], store=tmp_path / "m.db", embedder=STOCK_MODEL).close()
    async with client(tmp_path, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1") as session:
        assert len((await session.list_tools()).tools) == 6
        result = await session.call_tool("remember", {"text": "another note"})
        assert result.is_error and "memsift doctor --fetch" in result.content[0].text


def caller(session):
    async def call(tool, fails=False, **arguments):
        result = await session.call_tool(tool, arguments)
        assert result.is_error == fails, result
        return result.content[0].text

    return call


async def test_a_changed_fact_is_hinted_at_and_linked():
    store = Retriever(UNRELATED[::5])
    async with Client(build_server(store, 2000)) as session:
        call = caller(session)
        old = re.search(r"id (\w+)", await call("remember", text="Dana drives a Honda Fit"))[1]
        again = await call("remember", text="dana drives a honda fit", tags=["car"])
        assert again.startswith(f"Already remembered as id {old}.") and store.get(old).tags
        answer = await call("remember", text="Dana traded her car in for a Kia")
        assert f"id {old}] Dana drives a Honda Fit" in answer
        await call("update", id=re.search(r"id (\w+)", answer)[1], supersedes=old)
        for text in (await call("recall", query="Dana's car"), await call("recent")):
            assert "Kia" in text and "Honda" not in text


async def test_recall_and_recent_take_filters_and_a_limit_and_change_nothing():
    store = Retriever(embedder=False, timezone="UTC")
    async with Client(build_server(store, 2000)) as session:
        call = caller(session)

        async def numbers(tool, **arguments):
            return "".join(re.findall(r"backup (\d)", await call(tool, **arguments)))

        for n in range(1, 6):
            tags = ["ops", "odd"] if n % 2 else ["ops"]
            await call("remember", text=f"backup {n}", timestamp=f"2026-03-0{n}T12:00", tags=tags)
        assert sorted(await numbers("recall", query="backup", tags=["ops", "odd"])) == list("135")
        days = {"since": "2026-03-02", "until": "2026-03-03"}
        assert sorted(await numbers("recall", query="backup", **days)) == list("23")
        assert len(await numbers("recall", query="backup", limit=2)) == 2
        assert await numbers("recent", limit=3) == "543"
        assert await numbers("recent", tags=["odd"]) == "531"
        await call("remember", text="Answer in French", pinned=True)
        assert (await call("recall", query="backup")).split("\n")[0].endswith("Answer in French")
        assert "not a time" in await call("recall", fails=True, query="backup", since="March")
        assert "'tags'" in await call("remember", fails=True, text="x", tag="ops")
        hints = {tool.name: tool.annotations for tool in (await session.list_tools()).tools}
    assert {name for name, one in hints.items() if one.read_only_hint} == {
        "recall",
        "recent",
        "get",
    }
    assert {name for name, one in hints.items() if one.destructive_hint} == {"update", "forget"}
    assert {one.open_world_hint for one in hints.values()} == {False}
    assert store.count() == 6 and not any(one.access_count for one in store.memories())


async def test_it_can_read_two_scopes_of_a_server_and_offer_no_writes():
    store, token = Retriever(embedder=False), "a-token-0123456789"
    for scope in ("me", "team", "other"):
        store.add(f"The wifi of {scope} is open", scope=scope, id="a")
    with served(store, {token: ["me", "team"]}) as url:
        arguments = ["mcp", "--store", url, "--scope", "me", "--also-read", "team", "--read-only"]
        started = StdioServerParameters(
            command=MEMSIFT[0],
            args=MEMSIFT[1:] + arguments,
            env=os.environ | {"MEMSIFT_TOKEN": token},
        )
        async with Client(started) as session:
            call = caller(session)
            assert [tool.name for tool in (await session.list_tools()).tools] == [
                "recall",
                "recent",
                "get",
            ]
            for text in (await call("recall", query="wifi"), await call("recent")):
                assert "of me" in text and "from team, id a]" in text and "other" not in text
            await call("forget", fails=True, id="a")
        assert store.count(scope="me") == 1


@pytest.mark.parametrize("loading", ["finishes", "never ends"])
def test_it_exits_cleanly_while_the_model_is_still_loading(tmp_path, loading):
    program = """
        import sys, time
        from retrieval import Retriever
        from retrieval.cli import main
        from retrieval.serve import lifetime

        def warmup(self, real=Retriever.warmup):
            time.sleep(0.3 if sys.argv[2] == "finishes" else 600)
            real(self)
            print("loaded", file=sys.stderr)

        Retriever.warmup = warmup
        lifetime.CLOSING_SECONDS = 60 if sys.argv[2] == "finishes" else 0.2
        sys.exit(main(["mcp", "--store", sys.argv[1]]))
    """
    command = python_command(program, tmp_path / "m.db", loading)
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "loaded\n" if loading == "finishes" else "")
