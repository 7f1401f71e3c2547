import json
import os
import re

from mcp import Client, StdioServerParameters
from support import MEMSIFT, example

from retrieval import Retriever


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
        assert [tool.name for tool in tools] == ["remember", "recall", "update", "forget"]
        assert not any("scope" in tool.input_schema["properties"] for tool in tools)
        name = re.search(r"id (\w+)", await call("remember", text="Dana is allergic to peanuts"))[1]
        await call("update", id=name, text="Dana is allergic to walnuts")
        assert f"id {name}] Dana is allergic to walnuts" in await call(
            "recall", query="Dana's allergy"
        )
        assert "Nothing relevant" in await call("recall", query="locker code", scope="someone else")
        assert "no memory" in await call("forget", fails=True, id=other)
        assert "from 0 to 1" in await call("remember", fails=True, text="x", importance=9)
        await call("remember", text="Dana wrote about her allergy at length. " * 2000)
        assert len(await call("recall", query="Dana's allergy")) <= 6000
        await call("forget", id=name)
    assert Retriever(store=tmp_path / "m.db").get(name, scope="me") is None


async def test_the_handshake_needs_no_model(tmp_path):
    async with client(tmp_path, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1") as session:
        assert len((await session.list_tools()).tools) == 4
        result = await session.call_tool("remember", {"text": "a note"})
        assert result.is_error and "memsift doctor --fetch" in result.content[0].text
