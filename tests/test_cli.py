import io
import json
import shutil
from contextlib import ExitStack

import pytest
from support import chat, served

from rerank.checkpoint import SHIPPED_SHA256, shipped_folder
from retrieval import Retriever


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMSIFT_STORE", str(tmp_path / "m.db"))
    return tmp_path / "m.db"


def test_add_search_and_explain(memsift, path):
    old = memsift("add", "Deploy day is Tuesday", "--timestamp", "2026-01-05").out.strip()
    memsift("add", "Deploy day is Thursday", "--supersedes", old, "--metadata", '{"team": "ops"}')
    assert "Thursday" in memsift("search", "when do we deploy?").out
    found = json.loads(memsift("search", "deploy", "--json", "--as-of", "2026-01-06").out)
    assert ([hit["id"] for hit in found["hits"]], found["rerank"]["status"]) == ([old], "disabled")
    assert "superseded" in memsift("explain", "deploy", old).out
    assert (
        "No hits among the 2"
        in memsift("search", "deploy", "--where", '{"metadata.team": "x"}').err
    )


def test_update_changes_only_what_is_given(memsift, path):
    memsift("add", "Room Juniper", "--id", "a", "--importance", 0.5, "--expires-at", "2020-01-01")
    changes = ("--text", "Room Maple", "--importance", 0, "--clear", "expires-at")
    before = json.loads(memsift("list", "--json").out)["memories"][0]
    after = json.loads(memsift("update", "a", *changes, "--json").out)
    assert after == before | {"text": "Room Maple", "importance": 0, "expires_at": None}
    assert "Room Maple" in memsift("search", "maple").out


def test_list_pages_and_filters(memsift, path):
    for name in "abc":
        memsift("add", f"note {name}", "--id", name, "--embedder", "none")
    page = memsift("list", "--limit", 1, "--offset", 1)
    assert (page.out.splitlines()[0], page.err) == (" 2. note b", "1 more, from --offset 2.\n")
    assert memsift("list", "--where", '{"id": "c"}').out.startswith(" 1. note c")
    assert "lists the scopes" in memsift("list", "--scope", "other").err
    assert [one.name for one in path.parent.iterdir()] == ["m.db"]


def test_weak_hits_and_missing_times_are_pointed_out(memsift, path, tmp_path):
    (tmp_path / "notes.csv").write_text("When,Text\n2026-05-04,The boiler was serviced\n")
    assert "--column timestamp=NAME" in memsift("import", tmp_path / "notes.csv").out
    assert "may all be unrelated" in memsift("search", "violin rosin brands").err
    assert memsift("search", "boiler service").err == ""
    assert "add --store" in memsift("eval", tmp_path / "notes.csv", status=1).err


def test_a_memory_cannot_control_the_terminal(memsift, path):
    memsift(
        "add", "red \x1b[31m\x9b alert\u202e", "--speaker", "\x1b]0;x\x07", "--embedder", "none"
    )
    for flags in ((), ("--json",)):
        assert not set("\x1b\x9b\u202e\x07") & set(memsift("search", "alert", *flags).out)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", "x"], 1, "There is no store at"),
        (["add", "x", "--importance", "3"], 1, "from 0 to 1"),
        (["search", "x", "--where", "{oops"], 2, "not JSON"),
        (["eval", "nowhere"], 1, "nowhere does not exist"),
        (["eval", "x", "--config", "mod=rrf"], 1, "Did you mean 'mode'"),
        (["tune", "x", "--save"], 2, "--save needs --store"),
        (["serch"], 2, "Did you mean 'search'"),
        (["update", "x"], 2, "Give what to change"),
        (["update", "x", "--clear", "text"], 2, "not 'text'"),
        (["update", "x", "--text", "y"], 1, "There is no store at"),
    ],
)
def test_a_mistake_is_one_line(memsift, path, arguments, status, message):
    printed = memsift(*arguments, status=status)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err


def test_checkpoint_verifies_and_writes(memsift, tmp_path):
    assert SHIPPED_SHA256 in memsift("checkpoint").out
    own = shutil.copytree(shipped_folder(), tmp_path / "own")
    (own / "vocab.txt").write_text("changed")
    assert "vocab.txt does not match" in memsift("checkpoint", own, status=1).err
    digest = json.loads(memsift("checkpoint", own, "--write", "--json").out)["sha256"]
    assert "verified" in memsift("checkpoint", own, "--sha256", digest).out


def test_doctor_reports_a_problem(memsift, monkeypatch):
    assert "problem" not in memsift("doctor", "--fetch").out
    monkeypatch.setenv("EXPERIMENTAL_TRANSFORMER_RERANK", "perhaps")
    assert "perhaps" in memsift("doctor", status=1).out


def test_the_demo_shows_a_change_a_silence_a_secret_and_forgetting(memsift):
    _, changed, silent, secret, implied, forgotten, *rest = memsift("demo").out.split("\n\n")
    assert changed.index("cycle to work") < changed.index("I drive a Honda")
    assert "DB_PASSWORD=[secret]" in secret and "allergic to peanuts" in implied
    assert silent.endswith("(nothing)") and forgotten.endswith("(nothing)")
    assert "memory+rerank" in "".join(rest)


@pytest.fixture(params=["file", "server"])
def notes(request, memsift, path, monkeypatch):
    """A few memories in two scopes, written and then read through a file or through a server."""
    with ExitStack() as stack:
        store = stack.enter_context(Retriever(store=path, embedder=False, timezone="UTC"))
        store.add("The staging port is 6543", id="t", scope="team", timestamp="2026-01-02")
        if request.param == "server":
            token = "a-token-0123456789"
            monkeypatch.setenv("MEMSIFT_STORE", stack.enter_context(served(store, {token: "*"})))
            monkeypatch.setenv("MEMSIFT_TOKEN", token)
        day = ("--timestamp", "2026-01-01")
        memsift("add", "Answer in French", "--id", "a", "--pin", "--tag", "style", *day)
        memsift("add", "My local port is 5432", "--id", "b", "--tag", "db", "--tag", "local")
        yield


def test_tags_pins_and_several_scopes(memsift, notes):
    def listed(*arguments):
        [found, *_] = json.loads(memsift(*arguments, "--json").out).values()
        return "".join(one["id"] for one in found)

    assert (listed("list", "--pin"), listed("list", "--newest-first")) == ("a", "ba")
    assert listed("list", "--tag", "db", "--tag", "style") == ""
    both = ("search", "port", "--scope", "default", "--scope", "team")
    assert sorted(listed(*both)) == ["b", "t"] and "scope team" in memsift(*both).out
    assert listed(*both, "--tag", "db", "--where", '{"pinned": false}') == "b"
    for command in (["add", "x"], ["list"], ["delete", "a"], ["mcp"]):
        assert "only once" in memsift(*command, "--scope", "a", "--scope", "b", status=2).err
    memsift("update", "a", "--no-pin", "--tag", "language")
    assert listed("list", "--no-pin", "--tag", "language") == "a"
    assert "empty" in memsift("erase", "default", "--where", "{}", "--yes", status=1).err
    assert "Erased 1" in memsift("erase", "default", "--tag", "db", "--yes").err
    assert listed("list") == "a"


def test_context_reads_what_a_hook_is_given(memsift, notes, monkeypatch):
    def piped(given, status=0):
        text = given if isinstance(given, str) else json.dumps(given)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        printed = memsift("context", "--scope", "team", status=status)
        return printed.err if status else printed.out

    line, messages = "- [2026-01-02, id t] The staging port is 6543\n", chat("the staging port?")
    for given in (
        "[urgent] staging port",
        "6543",
        messages,
        {"messages": messages},
        {"prompt": "staging port", "cwd": "/"},
    ):
        assert piped(given) == line, given
    assert piped("") == piped({"prompt": "thanks"}) == ""
    assert "not JSON" in piped(json.dumps(messages)[:-3], status=1)
    assert '"prompt"' in piped({"text": "x"}, status=1)
    assert "no content" in piped([{"role": "user"}], status=1)
    assert memsift("context", "thanks").out == "- [2026-01-01, id a] Answer in French\n"
    assert json.loads(memsift("context", "port", "--budget", 5, "--json").out) == {"text": ""}


def test_import_says_what_has_gone_and_removes_it_on_request(memsift, path, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for name in ("rent", "boiler"):
        (folder / f"{name}.md").write_text(f"About the {name}")
    memsift("import", folder, "--embedder", "none")
    (folder / "rent.md").unlink()
    assert "1 memory from files that have gone; --sync" in memsift("import", folder).out
    (folder / "boiler.md").write_text("")
    assert "2 removed" in memsift("import", folder, "--sync", "--dry-run").out
    assert "2 removed" in memsift("import", folder, "--sync").out
    assert "holds no memory" in memsift("import", folder, "--sync", status=1).err


def test_import_takes_a_file_afresh_replaces_ids_and_keeps_secrets_on_request(
    memsift, path, tmp_path
):
    (said := tmp_path / "chat.json").write_text(json.dumps(chat("DB_PASSWORD=plum-42", "Noted")))
    memsift("import", said, "--embedder", "none")
    assert "DB_PASSWORD=[secret]" in memsift("list").out
    memsift("erase", "default", "--where", '{"text": {"$contains": "db_"}}', "--yes")
    assert "0 added" in memsift("import", said).out
    memsift("import", said, "--again", "--keep-secrets")
    assert "plum-42" in memsift("list").out
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"id,text\n1,From {name}\n")
    memsift("import", tmp_path / "a.csv")
    assert "--replace" in memsift("import", tmp_path / "b.csv", status=1).err
    assert "1 replaced" in memsift("import", tmp_path / "b.csv", "--replace").out
    assert "holds no memories" in memsift("erase", "typo", "--yes", status=1).err
