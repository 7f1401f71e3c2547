"""Files as other programs and other locales really write them."""

import json

import pytest
from support import texts, utc

from retrieval import Retriever
from retrieval.formats import import_file


def test_a_notes_properties_are_found_and_shown_beside_its_body(tmp_path):
    for name, properties, body in [
        ("Ines Varga", "phone: 555 0199\ncity: Tromsø", "Met at the spring fair."),
        ("Tom Reed", "phone: 555 0142", ""),
    ]:
        (tmp_path / f"{name}.md").write_text(f"---\n{properties}\n---\n{body}", "utf-8")
    import_file(memory := Retriever(), tmp_path)
    assert "Ines" in memory.search("Tromsø", mode="lexical")[0].text
    assert "555 0199" in memory.context("What is Ines Varga's phone number?")


def test_chatgpts_span_marks_are_dropped(load):
    parts = ["\ue203Sow in March.\ue204 \ue200cite\ue202turn0search1\ue201"]
    node = {"message": {"author": {"role": "assistant"}, "content": {"parts": parts}}}
    assert texts(load(json.dumps([{"id": "c", "mapping": {"a": node}}]))[0]) == ["Sow in March."]


@pytest.mark.parametrize("count", [1, 3000])
def test_one_page_of_a_listing_is_pointed_out(load, count):
    results = [{"id": str(at), "memory": f"Fact {at} " * 100} for at in range(count)]
    for following, warned in (("https://example.com/?page=2", 1), (None, 0)):
        memories, summary = load(json.dumps({"next": following, "results": results}))
        assert len(memories) == count and not summary.skipped
        assert sum("only one page" in one for one in summary.warnings) == warned


def test_claudes_newest_branch_is_taken_with_its_files(load):
    def message(name, parent, sender, minute, *content):
        links = {"uuid": name, "parent_message_uuid": parent, "sender": sender}
        return links | {"created_at": f"2026-03-02T09:0{minute}:00Z", "content": list(content)}

    file = {"path": "invite.md", "file_text": "Come on 13 May!"}
    messages = [
        message("a", "root", "human", 0, "The party is on 3 May"),
        message("c", "root", "human", 2, "The party is on 13 May"),
        message(
            "d", "c", "assistant", 3, {"type": "tool_use", "name": "create_file", "input": file}
        ),
        message("b", "a", "assistant", 1, "3 May it is."),
    ]
    memories, _ = load(json.dumps([{"uuid": "chat", "chat_messages": messages}]))
    assert texts(memories) == ["The party is on 13 May", "invite.md\nCome on 13 May!"]


@pytest.mark.parametrize(
    "head",
    [
        "2025-03-14, 18 h 39 -",
        "[2025-03-14, 18 h 39 min 00 s]",
        "[14/3/2568 BE, 18:39:00]",
        "14/3/68 18:39 -",
        "14/03/2025, 6:39\u202fPTG -",
        "18:39, 14/03/2025 -",
        "[18:39:00 14/3/25]",
    ],
)
def test_whatsapp_in_more_locales(load, head):
    memories, summary = load(f"{head} Ann: Hello\n{head} Bo: Hi\n", "chat.txt")
    said = [(one.speaker, one.timestamp) for one in memories]
    assert said == [(name, utc(2025, 3, 14, 18, 39)) for name in ("Ann", "Bo")]
    assert not summary.warnings


def test_a_whatsapp_chat_that_may_be_misread_is_pointed_out(load):
    [warning] = load("2098-03-14, 18:39 - Ann: Hello\n", "_chat.txt")[1].warnings
    assert "future" in warning
    [warning] = load("Pi Day at teatime - Ann: Hello\n", "WhatsApp Chat with Ann.txt")[1].warnings
    assert "read as plain text" in warning
