"""What a coding agent's hooks store and give, from its events to its prompts."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import pyzstd
from coding_agents import NARRATION, SETTINGS, Conversation, registered, repository
from support import chat, run_python, served, texts, write_lines

from retrieval import Retriever, connect
from retrieval.coding.places import data_file, project_scope
from retrieval.coding.transcripts import store_transcript
from retrieval.formats import import_file

KEY = "sk-ant-api03-" + "Zx9kQ2mW7vB4nR8t" * 4
DECISION = "From now on we write database migrations with Alembic, never by hand."
ASKED = "How do we write database migrations here?"
WRITERS = ["claude-code", "codex", "gemini"]


@pytest.fixture
def shop(home):
    return repository(home / "shop")


@pytest.fixture
def talk(home, shop, memsift, piped):
    """Starts conversations of Claude Code, which is set up."""
    memsift("setup", "claude-code")
    return partial(Conversation, "claude-code", home, shop, piped)


def stored(folder, store=None):
    with Retriever(store=store or data_file("memory.db"), read_only=True) as memory:
        return texts(memory.memories(scope=project_scope(folder)))


@pytest.mark.parametrize("agent", SETTINGS)
def test_a_week_in_two_repositories(agent, home, shop, memsift, piped, monkeypatch):
    blog = repository(home / "blog")
    memsift("setup", agent)
    memsift("add", "Answer in British English", "--pin", "--scope", "me")
    monday = Conversation(agent, home, shop, piped, days_ago=4)
    assert "British English" in monday.start()
    monday.turn(DECISION, "Understood. Each schema change gets an Alembic revision.")
    monday.turn(f"The API key for the mail service is {KEY}", "The mail service is connected.")
    monday.turn("My divorce hearing is on Thursday, so I am away then", "Good luck at the hearing.")
    tuesday = Conversation(agent, home, blog, piped, days_ago=3)
    assert "hearing" not in tuesday.start()
    tuesday.turn("This repo uses Prisma for its database migrations.", "Prisma it is.")
    monkeypatch.chdir(shop)
    memsift("forget", "divorce hearing", "--yes")
    monday.turn("Rename the cart module to basket", "The module is now called basket.")

    friday = Conversation(agent, home, shop, piped)
    opening = friday.start()
    assert "Rename the cart module" in opening and "now called basket" in opening
    given = friday.turn(ASKED)
    assert "Alembic" in given and "Prisma" not in given and "British English" not in given
    for prompt in ("What is the API key for the mail service?", "When is my divorce hearing?"):
        given += friday.turn(prompt)
    assert "mail service" in given
    assert not any(word in given for word in (KEY[-20:], "hearing", NARRATION))
    elsewhere = Conversation(agent, home, blog, piped).turn(ASKED)
    assert "Prisma" in elsewhere and "Alembic" not in elsewhere
    kept = stored(shop)
    assert kept.count(DECISION) == 1 and not any("- [" in one or KEY in one for one in kept)


def test_a_conversation_is_given_nothing_twice_until_it_is_compacted(talk, shop, memsift):
    talk(days_ago=1).turn(DECISION)
    memsift("add", "Run make check first", "--pin", "--id", "p", "--scope", project_scope(shop))
    today = talk()
    assert "Alembic" in (given := today.turn(ASKED)) and "make check" in given
    today.turn("We deploy the shop on Tuesdays only.")
    assert today.turn(ASKED) == today.turn("When do we deploy?") == today.start("resume") == ""
    memsift("update", "p", "--text", "Run make test first", "--scope", project_scope(shop))
    assert "make test" in today.turn("thanks")
    assert "make test" in today.start("compact") and "Alembic" in today.turn(ASKED)


def test_a_start_never_recaps_the_conversations_own_turns(talk):
    talk(days_ago=1).turn(DECISION)
    (today := talk()).turn("We deploy the shop on Tuesdays only.")
    assert "Tuesdays" not in today.start()


@pytest.mark.parametrize("through_server", [False, True])
@pytest.mark.parametrize("agent", WRITERS)
def test_a_hook_and_an_import_store_each_turn_once(
    agent, through_server, home, shop, file, memsift, piped
):
    said = [DECISION, "Understood.", "yes", "Done.", "yes", "Done."]
    with served(memory := Retriever(store=file, embedder=False)) as url:
        memsift("setup", agent, "--store", url if through_server else file)
        talk = Conversation(agent, home, shop, piped)
        talk.turn(*said[:2])
        talk.turn(*said[2:4])
        assert import_file(memory, talk.path, scope=project_scope(shop)).added == 0
        talk.turn(*said[4:])
        assert "0 new turns" in memsift("setup", agent).out
        assert "Alembic" in Conversation(agent, home, shop, piped).event(1, prompt=ASKED)
    assert stored(shop, file) == said


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        (KEY, ["[secret]"]),
        ("It is set. <private>To 77.</private>", ["It is set."]),
        ("<private>To 77.</private>", []),
        ("Done.", ["Done."]),
    ],
    ids=["secret", "partly private", "private", "as the parent's"],
)
def test_a_fork_through_a_server_brings_back_nothing_that_was_forgotten(
    shop, file, tmp_path, reply, kept
):
    def rollout(about, *said):
        events = [("session_meta", about | {"cwd": str(shop)})]
        events += [("response_item", {"type": "message", **one}) for one in chat(*said)]
        lines = ({"timestamp": "2026-09-01T10:00Z", "type": t, "payload": p} for t, p in events)
        write_lines(path := tmp_path / f"rollout-{about['id']}.jsonl", lines)
        return path

    copied, own = [DECISION, "Understood.", "My door code is 4821", "Noted."], [ASKED, reply]
    with served(Retriever(store=file, embedder=False)) as url, connect(url) as api:
        scope, _ = store_transcript(api, rollout({"id": "p"}, *copied, "Go on", "Done."))
        api.delete_where({"text": {"$contains": "4821"}}, exchange=True, scope=scope)
        for turns in (copied, copied + own, copied + own):
            store_transcript(api, rollout({"id": "f", "forked_from_id": "p"}, *turns))
    assert stored(shop, file) == [*copied[:2], "Go on", "Done.", ASKED, *kept]


def test_worktrees_and_subfolders_share_a_scope_and_namesakes_do_not(home):
    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    for folder in (home, shop := home / "shop", other := home / "old" / "shop"):
        git("init", folder)
    git("-C", shop, "commit", "--allow-empty", "-m", "Start")
    git("-C", shop, "worktree", "add", home / "branch")
    (home / "link").symlink_to(shop)
    same = [shop, shop / "src" / "gone", home / "branch" / "src", home / "link"]
    assert len(set(map(project_scope, same))) == 1 and project_scope(shop).startswith("shop-")
    assert len(set(map(project_scope, [shop, other, home, home / "a", home / "b"]))) == 5


def test_a_conversation_stays_in_the_project_where_it_began(talk, home, shop):
    (today := talk()).turn(DECISION)
    today.folder = repository(home / "blog")
    today.turn("And add an index on the orders table")
    assert (len(stored(shop)), stored(today.folder)) == (4, [])


def test_several_agents_run_at_once_whatever_their_path_is(home, shop, memsift):
    (shop / "retrieval").mkdir()
    (shop / "retrieval" / "__init__.py").write_text("raise SystemExit('The project hid it.')")
    talks = [Conversation(agent, home, shop) for agent in WRITERS]
    for talk in talks:
        memsift("setup", talk.agent, "--store", "my store.db")
        talk.turn(f"{talk.agent} was here")

    def stop(talk):
        event = talk.payload(2)
        command = registered(home, talk.agent, event["hook_event_name"])
        given = {"input": json.dumps(event).encode(), "env": {"HOME": str(home), "PATH": ""}}
        return subprocess.run(command, shell=True, cwd=shop, **given).returncode

    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(stop, talks * 2)) == {0}
    expected = [*(f"{agent} was here" for agent in WRITERS), *["Done."] * 3]
    assert sorted(stored(shop, home / "my store.db")) == sorted(expected)


def test_against_a_server_no_model_library_is_imported(home, shop, file):
    (talk := Conversation("claude-code", home, shop)).turn(DECISION)
    events = [talk.payload(2), Conversation("claude-code", home, shop).payload(1, prompt=ASKED)]
    program = """
        import io
        from retrieval.cli import main
        for event in sys.argv[2:]:
            sys.stdin = io.TextIOWrapper(io.BytesIO(event.encode()))
            assert main(["hook", "claude-code", "--store", sys.argv[1]]) == 0
        assert not {"numpy", "faiss", "onnxruntime", "tokenizers"} & sys.modules.keys()
    """
    with served(Retriever(store=file)) as url:
        assert "Alembic" in run_python(program, url, *map(json.dumps, events)).stdout


@pytest.mark.parametrize("command", [["hook", "claude-code"], ["context"]])
def test_no_mistake_blocks_the_prompt(command, home, file, piped):
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hello there"}
    file.write_text("This is no store. " * 20)
    for wrong in ([], ["--budget", "6k"], ["--scope"], ["--stor", "x"], ["--store", file]):
        printed = piped(event, *command, *wrong, status=1)
        assert printed.out == "" and printed.err.startswith("memsift: ")


def test_doctor_shows_a_hooks_last_error(talk, piped, memsift):
    for wrong in ("not JSON", [], {"hook_event_name": "Stop"}):
        assert "the agent goes on" in piped(wrong, "hook", "claude-code", status=1).err
    assert piped({"hook_event_name": "PreToolUse"}, "hook", "claude-code").out == ""
    agents = json.loads(memsift("doctor", "--json").out)["agents"]
    assert agents["claude-code"] == f"set up with {data_file('memory.db')}"
    assert agents["codex"] == "not set up"
    assert "has no session_id" in agents["last error of claude-code"]


@pytest.mark.parametrize("command", [["hook", "claude-code"], ["context"]])
def test_odd_prompts_get_their_pins_and_notices_are_not_searched(
    command, talk, shop, piped, memsift, monkeypatch
):
    monkeypatch.chdir(shop)
    memsift("add", "Background jobs run in the worker container")
    notice = "<task-notification><summary>Background job completed</summary></task-notification>"
    assert piped(talk().payload(1, prompt=notice), *command).out == ""
    memsift("add", "Never push to main", "--pin")
    for prompt in ("ERROR at line 7\n" * 15_000 + "What went wrong?", "Why \ud83d and \0?"):
        assert "Never push to main" in piped(talk().payload(1, prompt=prompt), *command).out


def test_commands_reach_the_project_unless_they_name_a_store(talk, shop, memsift, monkeypatch):
    talk().turn(DECISION)
    memsift("add", "I like short commit messages", "--scope", "me")
    (shop / "src").mkdir()
    monkeypatch.chdir(shop / "src")
    assert "Alembic" in memsift("search", "migrations").out and "Alembic" in memsift("list").out
    assert "short commit" in memsift("search", "commit messages").out
    assert "Alembic" not in memsift("list", "--scope", "me").out
    assert "'default' holds no" in memsift("list", "--store", data_file("memory.db")).err
    monkeypatch.setenv("MEMSIFT_STORE", os.fspath(data_file("memory.db")))
    assert "'default' holds no" in memsift("search", "migrations").err


def test_a_compressed_rollout_reads_like_a_plain_one(home, shop, load):
    (talk := Conversation("codex", home, shop)).turn(DECISION, "Understood.")
    packed = pyzstd.compress(talk.path.read_bytes())
    assert texts(load(packed, "rollout-1.jsonl.zst")[0]) == [DECISION, "Understood."]
    with pytest.raises(ValueError, match="cannot be unpacked"):
        load(packed[:-20], "rollout-1.jsonl.zst")


def test_gemini_keeps_its_speakers_and_drops_what_was_rewound(load):
    said = [("user", "Add a timer"), ("gemini", "Added."), ("info", "Saved"), ("user", "Undo it")]
    messages = [
        {"id": str(at), "timestamp": f"2026-03-02T09:0{at}:00Z", "type": kind, "content": text}
        for at, (kind, text) in enumerate(said)
    ]
    lines = [{"sessionId": "g1", "projectHash": "9f"}, *messages, {"$rewindTo": "3"}]
    whole = json.dumps({"sessionId": "g1", "messages": messages[:3]}, indent=2)
    for content in (whole, "\n".join(map(json.dumps, lines))):
        assert [(one.speaker, one.text, one.session) for one in load(content)[0]] == [
            ("user", "Add a timer", "gemini:g1"),
            ("assistant", "Added.", "gemini:g1"),
        ]


def test_a_long_remark_before_a_tool_call_is_kept(home, shop, load):
    (talk := Conversation("claude-code", home, shop)).turn("Why is it slow?")
    finding = "The orders page is slow because each row loads its customer again. " * 5
    memories = load(talk.path.read_text().replace(NARRATION, finding.strip()))[0]
    assert texts(memories) == ["Why is it slow?", finding.strip(), "Done."]
