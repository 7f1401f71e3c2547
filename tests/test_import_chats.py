import json
import zipfile

import pytest
from support import texts, utc

from retrieval.formats import import_file


def node(parent, text, role="user", time=1700000000.5, **more):
    content = {"content_type": "text", "parts": [text]}
    return {
        "parent": parent,
        "message": {"author": {"role": role}, "create_time": time, "content": content, **more},
    }


def chatgpt(name, nodes, **more):
    mapping = {"root": {"parent": None, "message": None}, **nodes}
    return {
        "id": name,
        "title": name,
        "current_node": list(mapping)[-1],
        "mapping": mapping,
        **more,
    }


def test_chatgpt_conversations_with_gaps(load):
    hidden = {"metadata": {"is_visually_hidden_from_conversation": True}}
    ordinary = {
        "a": node("root", "be brief", "system"),
        "b": node("a", "my profile", **hidden),
        "c": node("b", "hello"),
        "d": node("c", "search()", "assistant", recipient="browser"),
        "e": node("d", {"content_type": "image_asset_pointer"}),
        "f": node("e", "hi there", "assistant", time=None),
    }
    conversations = [
        chatgpt("one", ordinary),
        chatgpt("two", {"a": node("root", "untitled")}, title=None),
        chatgpt("three", {"a": node("root", "undated", time=None)}, create_time=None),
    ]
    memories, summary = load(json.dumps(conversations))
    said = utc(2023, 11, 14, 22, 13, 20, 500000)
    assert [(m.text, m.speaker, m.session, m.timestamp, m.metadata) for m in memories] == [
        ("hello", "user", "one", said, {"title": "one"}),
        ("hi there", "assistant", "one", said, {"title": "one"}),
        ("untitled", "user", "two", said, {}),
        ("undated", "user", "three", None, {"title": "three"}),
    ]
    assert summary.skipped == {
        "a system or tool message": 2,
        "a hidden message": 1,
        "a message without text": 1,
    }
    assert summary.formats == {"ChatGPT export": 1}


def test_a_zip_of_shards_with_a_long_chain_and_a_fork(store, tmp_path):
    chain = {str(n): node(str(n - 1) if n else "root", f"turn {n}") for n in range(3000)}
    fork = {"new": node("root", "meet at 4"), "old": node("root", "meet at 3")}
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("conversations-000.json", json.dumps([chatgpt("long", chain)]))
        archive.writestr(
            "conversations-001.json", json.dumps([chatgpt("fork", fork, current_node="new")])
        )
        archive.writestr("user.json", '{"text": "not a memory"}')
    summary = import_file(store, tmp_path / "export.zip")
    assert texts(store.memories()) == [*(f"turn {n}" for n in range(3000)), "meet at 4"]
    assert summary.skipped["a message that was edited or regenerated"] == 1


def test_claude_text_is_taken_once(load):
    blocks = [{"type": "thinking", "text": "hm"}, {"type": "text", "text": "Paris."}]
    messages = [
        {"uuid": "1", "sender": "human", "text": "Capital?", "created_at": "2025-01-02T03:04:05Z"},
        {"uuid": "2", "sender": "assistant", "text": "Paris.", "content": blocks},
    ]
    memories, _ = load(json.dumps([{"uuid": "c", "name": "", "chat_messages": messages}]))
    assert [(m.speaker, m.text, m.timestamp) for m in memories] == [
        ("user", "Capital?", utc(2025, 1, 2, 3, 4, 5)),
        ("assistant", "Paris.", utc(2025, 1, 2, 3, 4, 5)),
    ]


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "ok"}, {"type": "image_url"}]},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "ok"},
]


@pytest.mark.parametrize("objects", [MESSAGES, [MESSAGES], [{"messages": MESSAGES}]])
def test_openai_messages(load, objects):
    memories, summary = load("\n".join(map(json.dumps, objects)))
    assert [(m.speaker, m.text) for m in memories] == [
        ("user", "ok"),
        ("assistant", "Done."),
        ("user", "ok"),
    ]
    assert len({(m.session, m.timestamp) for m in memories}) == 1 and memories[0].session
    assert sum(summary.skipped.values()) == 2


def test_mem0_users_stay_apart_and_deleted_memories_stay_deleted(load):
    first = {"id": "1", "memory": "Likes tea", "user_id": "ann", "metadata": {"k": 1}, "hash": "h"}
    second = {
        "id": "2",
        "memory": "Likes rum",
        "user_id": "bo",
        "metadata": None,
        "created_at": "2025-01-01T00:00:00-08:00",
    }
    for wrapper in (
        {"results": [first, second], "relations": []},
        {"count": 2, "results": [first, second]},
    ):
        memories, _ = load(json.dumps(wrapper, indent=1))
        assert [(m.scope, m.text, m.metadata, m.timestamp) for m in memories] == [
            ("ann", "Likes tea", {"k": 1, "hash": "h"}, None),
            ("bo", "Likes rum", {}, utc(2025, 1, 1, 8)),
        ]
    assert {m.scope for m in load(json.dumps([first, second]), scope="mine")[0]} == {"mine"}
    lines = [{"content": state, "state": state} for state in ("active", "deleted")]
    assert texts(load("\n".join(map(json.dumps, lines)))[0]) == ["active"]
