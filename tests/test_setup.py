"""`memsift setup` changes only what is its own, in a temporary home."""

import codecs
import json
import tomllib

import pytest
from coding_agents import SETTINGS, Conversation, repository
from mcp import Client, StdioServerParameters

from retrieval import Retriever
from retrieval.coding.places import data_file, project_scope

OWN_HOOK = {"type": "command", "command": "say done"}
OWN_SERVER = {"mcpServers": {"files": {"command": "files"}}}
THEIRS = {
    "claude-code": {
        ".claude/settings.json": {"model": "é", "hooks": {"Stop": [{"hooks": [OWN_HOOK]}]}},
        ".claude.json": {"userID": "7", **OWN_SERVER},
    },
    "codex": {
        ".codex/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [OWN_HOOK]}]}},
        ".codex/config.toml": '# Mine\nmodel = "o9"\n\n[mcp_servers.files]\ncommand = "files"\n',
    },
    "gemini": {".gemini/settings.json": {"ui": {"theme": "dark"}, **OWN_SERVER}},
    "cursor": {
        ".cursor/hooks.json": {"version": 1, "hooks": {"sessionStart": [OWN_HOOK]}},
        ".cursor/mcp.json": OWN_SERVER,
    },
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8"))


def files(home):
    return {one: one.read_bytes() for one in home.glob(".[cg]*/**/*") if one.is_file()}


@pytest.mark.parametrize("agent", SETTINGS)
def test_it_keeps_other_settings_runs_twice_and_is_undone(agent, home, memsift):
    paths = [write(home / name, content) for name, content in THEIRS[agent].items()]
    paths[0].chmod(0o640)
    before, settings = [one.read_bytes() for one in paths], list(map(read, paths))
    assert str(paths[0]) in memsift("setup", agent, "--dry-run").out
    assert [one.read_bytes() for one in paths] == before and not data_file("").exists()

    printed = memsift("setup", agent).out
    assert f"memsift setup {agent} --remove" in printed
    for path, content in zip(paths, before, strict=True):
        copy = path.with_name(f"{path.name}.before-memsift")
        assert str(copy) in printed and copy.read_bytes() == content != path.read_bytes()
    assert paths[0].stat().st_mode & 0o777 == 0o640
    assert agent != "codex" or paths[1].read_bytes().startswith(before[1])
    once = files(home)
    assert "Changed" not in memsift("setup", agent).out and files(home) == once

    memsift("setup", agent, "--store", "other.db")
    assert not any("memory.db" in one.read_text("utf-8") for one in paths)
    memsift("setup", agent, "--remove")
    assert list(map(read, paths)) == settings and (home / "other.db").exists()
    assert "Missing option '--store'" in memsift("list", status=2).err


@pytest.mark.parametrize("content", ['{"a": 1,}', "// Mine\n{}", "[]", '{"mcpServers": 3}'])
def test_a_file_that_cannot_be_parsed_is_refused_before_any_change(content, home, memsift):
    path = write(home / ".claude.json", content)
    assert str(path) in memsift("setup", "claude-code", status=1).err
    assert list(home.iterdir()) == [path] and path.read_text() == content


def test_a_linked_file_stays_linked_and_a_byte_order_mark_is_read(home, memsift):
    real = write(home / "dotfiles" / "gemini.json", "")
    real.write_bytes(codecs.BOM_UTF8 + b'{\r\n"ui": {}\r\n}')
    (home / ".gemini").mkdir()
    (link := home / SETTINGS["gemini"]).symlink_to(real)
    memsift("setup", "gemini")
    assert link.is_symlink() and read(real).keys() == {"ui", "hooks", "mcpServers"}


def test_a_store_that_cannot_be_opened_changes_no_settings(home, memsift):
    memsift("setup", "codex", "--store", write(home / "notes.txt", "No store. " * 20), status=1)
    assert not (home / ".codex").exists()


@pytest.mark.parametrize(
    ("agent", "variable", "made"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", {"settings.json", ".claude.json"}),
        ("codex", "CODEX_HOME", {"hooks.json", "config.toml"}),
        ("gemini", "GEMINI_CLI_HOME", {".gemini"}),
    ],
)
def test_an_agents_moved_folder_is_found(agent, variable, made, home, memsift, monkeypatch):
    monkeypatch.setenv(variable, str(home / "moved"))
    memsift("setup", agent)
    assert {one.name for one in (home / "moved").iterdir()} == made


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini"])
def test_past_transcripts_go_each_into_its_project(agent, home, memsift):
    folders = [repository(home / name) for name in ("shop", "blog")]
    for folder in folders:
        (talk := Conversation(agent, home, folder)).turn(f"This is the {folder.name}")
    write(talk.path.with_stem(talk.path.stem + "-damaged"), "\0" * 100)
    printed = memsift("setup", agent)
    assert "Imported 4 new turns of 2 projects" in printed.out and "-damaged" in printed.err
    with Retriever(store=data_file("memory.db")) as memory:
        first = [memory.memories(scope=project_scope(one))[0].text for one in folders]
    assert first == ["This is the shop", "This is the blog"]


async def test_the_registered_server_serves_the_project_that_it_starts_in(home, memsift):
    shop = repository(home / "shop")
    memsift("setup", "gemini")
    long = " ".join(f"Step {number} of the release." for number in range(400))
    memsift("add", long, "--id", "steps", "--scope", "me")
    memsift("add", "Not this project's", "--id", "other", "--scope", project_scope(home))
    server = read(home / SETTINGS["gemini"])["mcpServers"]["memsift"]
    async with Client(StdioServerParameters(**server, cwd=shop)) as session:
        await session.call_tool("remember", {"text": "The shop listens on port 7001"})
        parts = [await session.call_tool("get", {"id": "steps", "offset": at}) for at in (0, 6000)]
        assert (await session.call_tool("get", {"id": "other"})).is_error
    first, rest = (one.content[0].text for one in parts)
    assert first.removesuffix("\n(It goes on at offset 6000.)") + rest == long
    assert "7001" in memsift("list", "--scope", project_scope(shop)).out
