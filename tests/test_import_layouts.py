"""What real files of each layout have and the small samples do not."""

import io
import json
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import AIMessageChunk, ChatMessage, HumanMessage, messages_to_dict
from support import ROOT, texts, utc, write_lines

from retrieval import Retriever
from retrieval.formats import archives, import_file, importer, input_files, json_stream
from retrieval.formats.layouts import read_memories
from retrieval.formats.parsed import Found, Options

SAMPLES = ROOT / "tests" / "fixtures" / "samples"


@pytest.fixture
def memory():
    with Retriever(embedder=False, timezone="UTC") as retriever:
        yield retriever


@pytest.fixture
def put(memory, tmp_path):
    """Imports text or JSON into the same store each time."""

    def run(content, name="file", **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return import_file(memory, path, **options)

    return run


def turns(memories):
    return [(one.speaker, one.text) for one in memories]


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "head",
    [
        "3/14/25, 9:05\u202fPM - ",
        "14/3/25, 9:05 p.\xa0m. - ",
        "14-03-2025, 09.05 pm - ",
        "14/03/2025 21:05 - ",
        "14/03/2025 à 21:05 - ",
        "14.03.25 21.05.00: ",
        "14.3.2025 klo 21.05.00 - ",
        "14.03.25, 9:05 abends - ",
        "14. 3. 2025. 21:05:00 ",
        "2025-03-14, 9:05 p.m. - ",
        "2025/3/14 晚上9:05 - ",
        "2025. 3. 14. 오후 9:05 - ",
        "١٤\u200f/٣\u200f/٢٠٢٥، ٩:٠٥ م - ",
        "[03.14.25 21:05:00] ",
        "[2025/03/14, 21:05:00] ",
        "[03/2025/14, 21:05:00] ",
        "[14/03/2025, 21:05:00] ~\u202f",
        "14/03/2025,\xa021:05\xa0-\xa0",
    ],
)
def test_whatsapp_in_each_locale(load, head):
    [message], _ = load(f"{head}\u202a+44 7700 900123\u202c: at 10:30: yes\n")
    assert (message.speaker, message.text) == ("+44 7700 900123", "at 10:30: yes")
    assert message.timestamp == utc(2025, 3, 14, 21, 5)


def test_whatsapp_keeps_what_people_typed_and_nothing_else(load):
    android = [
        'Ann changed the group name from "Trip" to "Trip: Rome"',
        "Ann: <Medien ausgeschlossen>",
        "Ann: IMG-20250314-WA0001.jpg (file attached)\nthe new gate",
        "Ann: This message was deleted",
        "Ann: at six <This message was edited>",
        "Ann:",
        "Bo: <3",
        "Bo: <3",
        "Bo: moved to\n15/03/2025 10:00:00 room: 4",
    ]
    memories, summary = load("\n".join(f"3/14/25, 12:05 AM - {one}" for one in android))
    assert texts(memories) == ["the new gate", "at six", "<3", "<3", android[-1][4:]]
    assert sum(summary.skipped.values()) == 4 and memories[0].timestamp == utc(2025, 3, 14, 0, 5)
    head = "[14.03.25, 09:05:00] Ann: "
    ios = [
        f"\u200e{head}the gate \u200eBild weggelassen",
        f"\u200e{head}\u200e<attached: 00000012-PHOTO.jpg>",
        f"{head}\u200eAnn hat die Gruppe verlassen",
        f"{head}hi @\u2068Bo\u2069 \u200e<Ce message a été modifié>",
    ]
    assert texts(load("\r\n".join(ios))[0]) == ["the gate", "hi @Bo"]


def test_whatsapp_asks_for_the_date_order_if_no_date_shows_it(load):
    chat = "03/04/2025, 09:05 - Ann: hi\n03/04/2025, 09:06 - Bo: hello\n"
    with pytest.raises(ValueError, match=r"file, line 1: '03/04/2025'.*--date-order"):
        load(chat)
    assert load(chat, date_order="mdy")[0][0].timestamp == utc(2025, 3, 4, 9, 5)
    assert load(f"{chat}04/13/2025, 09:06 - Bo: late")[0][0].timestamp == utc(2025, 3, 4, 9, 5)
    memories, summary = load(f"{chat}04/13/2025, 09:06 - Bo: late", date_order="dmy")
    assert len(memories) == 3 and "no month 13" in str(summary.examples)


@pytest.mark.parametrize(
    "text",
    [
        "She wrote:\n14/03/2025, 09:05 - Ann: hi\nand left.",
        "14/03/2025, 09:05 - Ann: hi\nis how such a line looks.",
        "14/03/2025, 09:05 - Sowed the beans\n15/03/2025, 10:00 - Watered them",
        "[2025-03-14 09:05:00] INFO: started\n[2025-03-14 09:05:01] ERROR: stopped",
    ],
)
def test_prose_diaries_and_logs_are_no_whatsapp_chats(load, text):
    assert texts(load(text)[0]) == text.split("\n")
    if text.startswith("She"):
        assert len(load(text, "WhatsApp tips - quotes.txt")[0]) == 3


def test_a_later_whatsapp_export_adds_only_what_is_new(put, memory):
    chat = [f"14/03/2025, 09:0{n} - Ann: message {n}\n" for n in range(6)]
    put("".join(chat[:3]), "a/_chat.txt")
    grown = put("".join(chat[:5]), "b/_chat.txt")
    assert (grown.added, grown.replaced) == (2, 0)
    # A message that was also sent to another chat belongs to both.
    assert put(f"14/03/2025, 08:00 - Bo: hi\n{chat[1]}", "c/_chat.txt").added == 2
    assert len({one.session for one in memory.memories()}) == 2


def test_telegram_polls_forwards_and_exports_without_epoch_times(load):
    plain = {"type": "message", "date": "2025-03-14T09:05:00", "from": None, "text": ""}
    poll = {"question": "When?", "answers": [{"text": "Monday"}, {"text": "Friday"}]}
    messages = [
        plain | {"id": 1, "text": "news", "forwarded_from": "Bo", "edited": "2025-04-01T00:00:00"},
        plain | {"id": 2, "from": "Ann", "poll": poll},
    ]
    memories, _ = load(json.dumps({"type": "saved_messages", "id": 7, "messages": messages}))
    assert turns(memories) == [(None, "news"), ("Ann", "When?\nMonday\nFriday")]
    assert (memories[0].timestamp, memories[0].metadata) == (
        utc(2025, 3, 14, 9, 5),
        {"forwarded_from": "Bo"},
    )


def test_discord_bots_forwards_and_mentions(load):
    bo = {"id": "2", "name": "bo"}
    messages = [
        {"type": "Default", "content": "<@!2> look", "mentions": [bo], "embeds": [{"title": "x"}]},
        {"type": "20", "content": "", "embeds": [{"title": "Frost", "description": "tonight"}]},
        {"type": "Default", "content": "", "forwardedMessage": {"content": "passed on"}},
        {"type": "8", "content": "boosted"},
    ]
    chat = {"guild": {}, "channel": {"id": "1"}, "messages": [m | {"author": bo} for m in messages]}
    assert texts(load(json.dumps(chat))[0]) == ["@bo look", "Frost\ntonight", "passed on"]


def test_a_messenger_thread_in_several_files_is_one_session_in_order(memory, tmp_path):
    def part(*said):
        messages = [
            {"sender_name": "Ann Lee", "timestamp_ms": 1741943100000 + at, "content": text}
            for at, text in said
        ]
        return json.dumps({"participants": [], "messages": messages, "thread_path": "inbox/a_1"})

    files = {
        "inbox/a_1/message_1.json": part((5, "Ann sent an attachment."), (4, "café"), (4, "3rd")),
        "inbox/a_1/message_2.json": part((2, "Bo sent a photo.")),
        "inbox/a_1/message_10.json": part((1, "1st")),
    }
    (tmp_path / "meta.zip").write_bytes(zipped(files))
    import_file(memory, tmp_path / "meta.zip")
    assert texts(memory.memories()) == ["1st", "Bo sent a photo.", "3rd", "café"]
    assert len({one.session for one in memory.memories()}) == 1


def test_an_encrypted_messenger_chat(load):
    message = {"senderName": "Zoë", "text": "hi", "timestamp": 1741943100000, "type": "text"}
    chat = {"participants": ["Zoë"], "messages": [message, message | {"isUnsent": True}]}
    [found], _ = load(json.dumps(chat))
    assert (found.speaker, found.text, found.timestamp) == ("Zoë", "hi", utc(2025, 3, 14, 9, 5))


def test_slack_bots_threads_guests_and_marks(load):
    messages = [
        {"subtype": "bot_message", "username": "CI", "attachments": [{"fallback": "passed"}]},
        {"subtype": "thread_broadcast", "user": "U1", "user_profile": {"real_name": "Ann"},
         "text": "<!here> <mailto:a@example.org|a@example.org> <@U9|bo> &amp;lt; &lt;b&gt;"},
        {"subtype": "message_changed", "user": "U1", "text": "edited"},
        {"subtype": "file_share", "user": "U1", "text": "<@U1> uploaded a file: <https://a|b.png>"},
        {"user": "U2", "text": "<https://example.org/?a=1&amp;b=2>"},
    ]  # fmt: skip
    day = [one | {"type": "message", "ts": f"1741943100.00{n}"} for n, one in enumerate(messages)]
    memories, summary = load(json.dumps(day))
    assert turns(memories) == [
        ("CI", "passed"),
        ("Ann", "@here a@example.org @bo &lt; <b>"),
        ("U2", "https://example.org/?a=1&b=2"),
    ]
    assert "users.json" in str(summary.warnings)


def test_one_slack_channel_has_the_names_and_ids_of_the_whole_export(memory):
    import_file(memory, SAMPLES / "slack" / "garden")
    assert memory.memories()[0].speaker == "Sample Ann"
    assert import_file(memory, SAMPLES / "slack").unchanged == 2


def test_chatgpt_links_stay_and_citations_go(load):
    text = (
        "See \ue200url\ue202Seeds\ue202https://example.org\ue201 \ue200cite\ue202turn0\ue201."
        " Old【8†source】 \uf8ff"
    )
    node = {"message": {"author": {"role": "assistant"}, "content": {"parts": [text]}}}
    [message], _ = load(json.dumps({"mapping": {"a": node}}))
    assert message.text == "See Seeds (https://example.org). Old \uf8ff"


def event(content, kind="user", **more):
    return {
        "type": kind,
        "sessionId": "s",
        "uuid": str(content),
        "message": {"content": content},
    } | more


def test_claude_code_keeps_only_what_was_typed_and_answered(memory, tmp_path):
    queued = {"type": "queued_command", "prompt": "also the logs"}
    events = [
        {"type": "a-new-kind", "content": "bookkeeping"},
        event(
            ["<ide_opened_file>a.py</ide_opened_file>", "<system-reminder>x</system-reminder>go"]
        ),
        event("<bash-stdout>ok</bash-stdout>"),
        event("[Request interrupted by user]"),
        event("the story so far", isCompactSummary=True),
        event("a sub-agent's task", isSidechain=True),
        event("API Error: 500", "assistant", isApiErrorMessage=True),
        {"type": "attachment", "sessionId": "s", "uuid": "q", "attachment": queued},
        event("<div> is unclosed", "assistant"),
        {"type": "user", "message": "damaged"},
    ]
    write_lines(tmp_path / "p" / "s.jsonl", events)
    write_lines(tmp_path / "p" / "s" / "tool-results" / "out.txt", ["a long output"])
    resumed = [*events, event("and again")]
    write_lines(tmp_path / "p" / "t.jsonl", [one | {"sessionId": "t"} for one in resumed])
    import_file(memory, tmp_path / "p")
    assert turns(memory.memories()) == [
        ("user", "go"),
        ("user", "also the logs"),
        ("assistant", "<div> is unclosed"),
        ("user", "and again"),
    ]


def test_codex_in_its_first_layout_and_from_an_editor(load):
    def message(*blocks):
        content = [{"type": "input_text", "text": text} for text in blocks]
        return {"type": "message", "role": "user", "content": content}

    rollout = lines(
        {"id": "1", "timestamp": "2025-03-14T09:05:00Z", "instructions": "x" * 70_000},
        {"record_type": "state"},
        message("<user_instructions>be brief</user_instructions>", "yes"),
        message("# Context from my IDE setup:\n\na.py\n\n## My request for Codex:\nyes"),
    )
    memories, summary = load(rollout + '\n{"type": "mess', "rollout-1.jsonl")
    assert [(one.text, one.timestamp) for one in memories] == [("yes", utc(2025, 3, 14, 9, 5))] * 2
    assert summary.skipped["not valid JSON"] == 1


@pytest.mark.parametrize("write", [json.dumps, lambda chats: lines(*chats)])
def test_sharegpt_conversations_that_begin_alike_stay_apart(load, write):
    start = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
    chats = [{"conversations": [*start, {"from": "human", "value": end}]} for end in "ab"]
    memories, _ = load(write(chats))
    assert (len(memories), len({one.session for one in memories})) == (6, 2)


@pytest.mark.parametrize("write", [messages_to_dict, dumpd])
def test_a_history_that_langchain_wrote_and_then_added_to(put, memory, write):
    history = [HumanMessage("yes"), AIMessageChunk("Done"), ChatMessage("hm", role="critic")]
    put(write(history))
    assert put(write([*history, HumanMessage("yes")])).added == 1
    assert turns(memory.memories()) == [
        ("user", "yes"),
        ("assistant", "Done"),
        ("critic", "hm"),
        ("user", "yes"),
    ]


def test_a_notes_properties_may_be_links_or_single_strings(load):
    front = 'author: "[[People/Ann|Ann]]"\naliases: [[Drip]]\ntags: "#garden #2025"'
    [note], _ = load(f"---\n{front}\n---\n# Plan\nOne pipe.", "plan.md")
    assert (note.speaker, note.text) == ("Ann", "Drip\n\n# Plan\nOne pipe.")
    assert (note.tags, note.metadata["tags"]) == (("garden", "2025"), "#garden #2025")


LIKE_JSON = [
    "[ ] buy milk\n[x] buy eggs",
    "[]\n[] buy milk",
    '["A quote"](https://example.org) from the talk',
    '["One"]\n["Two"] said Ann',
    '["Quoted" words, then a few more of them] and the rest',
    '{"text": "hi"}\nis what the server expects',
    "{} stands for the name",
    "{{date}} is filled in by the template",
    '{"a", "b"} is a set of two strings',
]
SNIPPETS = [
    "[]",
    "{}",
    '{"port": 8080}',
    '[{"port": 8080}, {"port": 8081}]',
    '{"text": <what to say>}\nFill it in.',
    '[{"text": "a"}, ...]\nand so on',
    '{"text": "a"}\n{"text": "b"}\nare two examples',
    '["An unclosed quote',
]


@pytest.mark.parametrize("suffix", [".md", ".txt"])
def test_notes_that_start_like_json_are_whole_notes(memory, tmp_path, suffix):
    notes = LIKE_JSON + SNIPPETS + ['{"text": "hi"}', '["milk", "eggs"]'] * (suffix == ".md")
    for number, note in enumerate(notes):
        (tmp_path / f"{number:02}{suffix}").write_text(note)
    assert import_file(memory, tmp_path).skipped == {}
    assert texts(memory.memories()) == notes


@pytest.mark.parametrize("name", ["todo.txt", "TODO"])
def test_plain_text_that_starts_like_json_keeps_every_line(load, name):
    for text in LIKE_JSON + SNIPPETS * name.endswith(".txt"):
        assert texts(load(text, name)[0]) == text.split("\n")


@pytest.mark.parametrize("count", [2, 700])
@pytest.mark.parametrize("write", [json.dumps, lambda rows: lines(*rows)])
def test_json_that_was_saved_as_txt_is_still_json(load, write, count):
    said = [f"{number} {'x' * 100}" for number in range(count)]
    assert texts(load(write([{"text": one} for one in said]), "export.txt")[0]) == said


CREATED, REWRITTEN = "2023-01-05T09:00:00Z", "2025-03-14T09:05:00Z"
FACT = {"id": "1", "memory": "Lives in Rome", "created_at": CREATED, "updated_at": REWRITTEN}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"results": [FACT]}),
        json.dumps(FACT).replace("_at", "At"),
        f"id,content,state,created_at,updated_at\n1,Lives in Rome,active,{CREATED},{REWRITTEN}",
    ],
    ids=["python", "javascript", "table"],
)
def test_a_rewritten_fact_is_dated_by_its_last_rewrite(load, content):
    [fact], _ = load(content)
    assert fact.timestamp == utc(2025, 3, 14, 9, 5)
    assert {CREATED, REWRITTEN} <= set(fact.metadata.values())


@pytest.mark.parametrize(
    ("changes", "columns"),
    [
        ({"updated_at": None}, {}),
        ({"updated_at": "soon"}, {}),
        ({"state": "archived"}, {}),
        ({}, {"timestamp": "created_at"}),
    ],
)
def test_any_other_fact_is_dated_by_its_creation(load, changes, columns):
    [fact], _ = load(json.dumps(FACT | changes), columns=columns)
    assert fact.timestamp == utc(2023, 1, 5, 9) and "created_at" not in fact.metadata


def test_a_fact_without_an_id_keeps_the_fields_that_it_is_known_by(load):
    [fact], _ = load(json.dumps(FACT | {"id": None}))
    assert (fact.timestamp, fact.metadata) == (utc(2023, 1, 5, 9), {"updated_at": REWRITTEN})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"items": [], "body": "trip"}, ["trip"]),
        ({"items": [{"name": "milk"}], "body": "trip"}, ["trip"]),
        ({"items": [{"text": "milk"}], "text": "trip"}, ["trip"]),
        ({"message": "ok", "data": [{"body": "a"}, {"body": "b"}]}, ["a", "b"]),
        ({"items": ["milk", "eggs"]}, ["milk", "eggs"]),
    ],
)
def test_a_record_with_a_list_is_no_wrapper(load, value, expected):
    assert texts(load(json.dumps(value))[0]) == expected
    assert texts(load(lines(value, {"text": "z"}))[0]) == [*expected, "z"]


@pytest.mark.parametrize("wrap", [list, lambda rows: {"messages": rows}])
def test_unused_speakers_and_times_are_named_and_their_options_complete_the_memories(
    put, memory, wrap
):
    rows = wrap([{"text": "hi", "sentBy": {"name": "Ann"}, "ts": 1741943100, "size": 1741943100}])
    assert list(put(rows).warnings) == [
        "'sentBy' looks like a speaker. To use it, import with --column speaker=sentBy",
        "'ts' looks like a time. To use it, import with --column timestamp=ts",
    ]
    assert len(put(rows, columns={"timestamp": "ts"}).warnings) == 1
    assert put(rows, columns={"timestamp": "ts", "speaker": "sentBy"}).warnings == {}
    [only] = memory.memories()
    assert (only.speaker, only.timestamp) == ("Ann", utc(2025, 3, 14, 9, 5))


def test_a_table_without_a_header_is_not_quoted(load):
    with pytest.raises(ValueError, match="no column named 'text'") as raised:
        load("my pin is 4711,2025-03-14\n", "private.csv")
    assert "4711" not in str(raised.value)


@settings(max_examples=25)
@given(st.integers(0, 4), st.lists(st.sampled_from([None, 14, 15]), max_size=5), st.data())
def test_rows_that_gain_times_are_neither_lost_nor_doubled(tmp_path, undated, days, data):
    def put(days):
        rows = [{"text": "fern", "date": day and f"2025-03-{day}"} for day in days]
        return import_file(memory, write_lines(tmp_path / "f.jsonl", rows))

    with Retriever(embedder=False, timezone="UTC") as memory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(importer, "_BATCH", data.draw(st.sampled_from([1, 2, 100])))
        put([None] * undated)
        put(days)
        stored = [one.timestamp and one.timestamp.day for one in memory.memories()]
        assert sorted(filter(None, stored)) == sorted(filter(None, days))
        assert len(stored) == max(undated, len(days))
        for again in (put(days), put(data.draw(st.permutations(days)))):
            assert (again.added, again.replaced) == (0, 0)
        put([16])
        assert sum(one.timestamp is not None for one in memory.memories()) == 1 + sum(
            map(bool, days)
        )


def test_inner_zips_share_the_limits_and_a_damaged_one_costs_only_itself(load, monkeypatch):
    inner = {f"{name}.zip": zipped({"notes/x.md": name * 4000}) for name in "ab"}
    memories, summary = load(zipped(inner | {"bad.zip": b"PK\x03\x04"}))
    assert (len(memories), summary.skipped) == (2, {"a zip that cannot be read": 1})
    deep = zipped({"x.md": "deep"})
    for depth in range(2, archives.MAX_DEPTH + 2):
        memories, summary = load(deep := zipped({"inner.zip": deep}))
        assert len(memories) == (depth <= archives.MAX_DEPTH) != ("limit" in str(summary.skipped))
    monkeypatch.setattr(input_files, "MAX_UNPACKED_BYTES", 6000)
    with pytest.raises(ValueError, match="the limit is 6,000"):
        load(zipped(inner))


@pytest.mark.parametrize(
    "name", ["telegram/result.json", "telegram-account/result.json", "discord/garden.json", "mem0"]
)
def test_a_long_chat_or_list_reads_alike_in_parts(memory, monkeypatch, name):
    whole = import_file(memory, SAMPLES / name)
    monkeypatch.setattr(json_stream, "_PART_CHARACTERS", 0)
    parts = import_file(memory, SAMPLES / name)
    assert (parts.added, parts.unchanged, parts.skipped) == (0, whole.added, whole.skipped)


def test_a_telegram_account_is_streamed(tmp_path, monkeypatch):
    account = json.loads((SAMPLES / "telegram-account" / "result.json").read_bytes())
    chat = account["chats"]["list"][0]
    chat["messages"] = [chat["messages"][0] | {"id": n, "text": "x" * 4000} for n in range(1000)]
    (path := tmp_path / "result.json").write_text(json.dumps(account))
    monkeypatch.setattr(json_stream, "_PART_CHARACTERS", 50_000)
    tracemalloc.start()
    found = sum(
        isinstance(one, Found)
        for _, one in read_memories(input_files.file_on_disk(path), Options())
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 1001 and peak < path.stat().st_size / 2


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@given(st.sampled_from(sorted(SAMPLES.rglob("*.json*"))), st.data())
def test_any_value_in_any_place_of_a_sample(put, sample, data):
    text = sample.read_text("utf-8")
    value = [
        json.loads(one) for one in (text.splitlines() if sample.suffix == ".jsonl" else [text])
    ]
    value = value[0] if isinstance(value[0], list) else value
    inner, (*path, last) = value, data.draw(st.sampled_from([*places(value)][1:]))
    for key in path:
        inner = inner[key]
    inner[last] = data.draw(
        st.sampled_from([None, True, 10**400, "", "\ud800", [], [[1]], {"a": {}}])
    )
    summary = put(value)
    assert summary.scopes or summary.skipped
