"""A sample of every layout, with its right result. All the samples' content is invented."""

import json
import shutil
import zipfile

import pytest
from support import ROOT

from retrieval import Retriever
from retrieval.formats import import_file
from retrieval.formats.layouts import READERS

SAMPLES = ROOT / "tests" / "fixtures" / "samples"
ANN, BOB = "Sample Ann", "Sample Bob"
# For each sample: its layout, how many sessions it has, and each memory's speaker, time and text.
# A time is in UTC in 2025, and on March 14 unless it has a date.
RIGHT = {
    "telegram/result.json": ("Telegram export", 1, [
        (ANN, "09:05:00", "The seed order arrives on Monday"),
        (BOB, "09:07:30", "Bring the long hose, see the plan"),
    ]),
    "telegram-account/result.json": ("Telegram export", 2, [
        (BOB, "09:05:00", "The shed key is with the caretaker"),
        (ANN, "11:00:00", "Compost delivery moved to April"),
    ]),
    "discord/garden.json": ("Discord export", 1, [
        (ANN, "09:05:00.250000", "The greenhouse fan is broken"),
        (BOB, "09:07:30", "I have a spare motor"),
    ]),
    "messenger/message_1.json": ("Messenger export", 1, [
        ("Sample Zoë", "09:05:00", "Meet at the café by the gate"),
        (BOB, "09:07:30", "I’ll bring the seedlings 🌱"),
    ]),
    "whatsapp-android/chat.txt": ("WhatsApp export", 1, [
        (ANN, "09:05:00", "To buy: twine\nand bamboo canes\n\nnothing else"),
        (BOB, "04-02 18:30:00", "Canes are in the shed"),
    ]),
    "whatsapp-ios/_chat.txt": ("WhatsApp export", 1, [
        (ANN, "09:05:00", "Frost is due tonight"),
        (BOB, "04-02 18:30:15", "Covered the beds\nwith fleece"),
    ]),
    "slack": ("Slack export", 2, [
        (ANN, "09:05:00", "@Sample Bob can you order pots & trays in #orders?"),
        (BOB, "03-15 08:00:00", "Done, see the receipt (https://example.org/order)"),
        (BOB, "03-15 07:55:00", "Ordered forty pots"),
    ]),
    "chatgpt-citations": ("ChatGPT export", 1, [
        ("user", "09:05:00", "When do I sow peas?"),
        ("assistant", "09:05:10", "Sow them in March. The Sample Seed Library lends seed."),
    ]),
    "claude-parts": ("Claude export", 1, [
        ("user", "09:05:00",
         "Please read this lease\n\nlease.txt\nThe plot rent is due each Michaelmas."),
        ("assistant", "09:05:10",
         "Here is a reminder letter.\n\nReminder\nDear treasurer, the cheque is enclosed."),
        ("user", "09:07:30", "paste.txt\nBonfires are banned from May to August."),
    ]),
    "zip-in-zip": ("ChatGPT export", 1, [
        ("user", "09:05:00", "When do I prune the pear tree?"),
        ("assistant", "09:05:10", "In late winter, before the buds open."),
    ]),
    "claude-code/transcript.jsonl": ("Claude Code transcript", 1, [
        ("user", "09:05:00", "Why does the watering timer fire twice?"),
        ("assistant", "09:05:10", "The schedule lists six o'clock twice."),
        ("user", "09:07:30", "Remove the second entry"),
    ]),
    "codex": ("Codex transcript", 1, [
        ("user", "09:05:00", "Rename the harvest table to crops"),
        ("assistant", "09:05:10", "Renamed it, and updated both queries."),
    ]),
    "gemini/session.jsonl": ("Gemini CLI transcript", 1, [
        ("user", "09:05:00", "Add a timer for the greenhouse fan"),
        ("assistant", "09:05:20", "Added one that runs at noon."),
    ]),
    "sharegpt/chats.json": ("ShareGPT", 2, [
        ("user", None, "Is mint invasive?"),
        ("assistant", None, "Yes, so keep it in a pot."),
        ("user", None, "Will it rain today?"),
        ("assistant", None, "No rain is forecast."),
    ]),
    "langchain/messages.json": ("LangChain messages", 1, [
        ("user", None, "How deep do I plant garlic?"),
        ("assistant", None, "About five centimetres deep."),
    ]),
    "mcp-memory/memory.jsonl": ("MCP memory", 0, [
        (None, None, "Sample_Ann: Keeps two beehives"),
        (None, None, "Sample_Ann: Dislikes coriander"),
        (None, None, "Sample Garden Club (organization)"),
        (None, None, "Sample_Ann is treasurer of Sample Garden Club"),
    ]),
    "mem0/memories.json": ("mem0", 1, [
        (None, "09:04:00", "Orders from the cheapest nursery"),
        (None, "09:03:00", "Plans beds in rows of four"),
        (None, "09:05:00", "Is comparing two sheds"),
        (None, "09:01:00", "Grows tomatoes"),
        (None, "09:02:00", "Wants short answers"),
    ]),
    "google-keep/Takeout": ("Google Keep", 0, [
        (None, "09:07:30", "Nursery list\n\n- [ ] leeks\n- [x] chard"),
        (None, "09:05:00", "Water butt\n\nThe tap needs a new washer"),
    ]),
    "notes": ("Markdown", 0, [
        (None, None, "Quince jelly\n\nBoil the fruit, strain overnight, add sugar."),
        (None, "03-16 00:00:00", "Sample Nursery\n\nkind: supplier\nsells: rhubarb crowns"),
        (f"{ANN}, {BOB}", "03-15 00:00:00", "minutes\n\nThe fee stays the same next year."),
        (None, "00:00:00", "Irrigation plan\nDripline\n\nRun one pipe along each bed."),
    ]),
    "csv-bad-cell/log.csv": ("CSV", 0, [
        (None, "00:00:00", "Sowed the broad beans"),
        (None, None, "Mended the gate"),
        (None, "03-16 00:00:00", "Paid the plot rent"),
    ]),
    "json-body-and-list/record.json": ("JSON", 0, [(None, None, "Shopping trip")]),
}  # fmt: skip
each_sample = pytest.mark.parametrize("name", RIGHT)


@pytest.fixture
def memory():
    with Retriever(embedder=False, timezone="UTC") as retriever:
        yield retriever


def everything(memory):
    return [one for scope in sorted(memory.scopes()) for one in memory.memories(scope=scope)]


def said(memory):
    def short(time):
        return time and str(time.replace(tzinfo=None)).removeprefix("2025-").removeprefix("03-14 ")

    return [(one.speaker, short(one.timestamp), one.text) for one in everything(memory)]


def copied(name, folder):
    top = name.partition("/")[0]
    shutil.copytree(SAMPLES / top, folder / top)
    return folder / name, [path for path in (folder / top).rglob("*") if path.is_file()]


@each_sample
def test_a_sample_gives_its_right_result_and_adds_nothing_the_second_time(memory, name):
    layout, sessions, memories = RIGHT[name]
    assert list(import_file(memory, SAMPLES / name).formats) == [layout]
    assert said(memory) == memories
    assert len({one.session for one in everything(memory)} - {None}) == sessions
    again = import_file(memory, SAMPLES / name)
    assert (again.added, again.replaced, again.unchanged) == (0, 0, len(memories))


def test_every_layout_has_a_sample_and_a_row_in_the_manual():
    layouts = {reader.name for readers in READERS.values() for reader in readers}
    assert layouts - {layout for layout, _, _ in RIGHT.values()} == {"chat messages", "text"}
    manual = (ROOT / "docs" / "files.md").read_text("utf-8").lower()
    assert [name for name in layouts if name.split()[0].lower() not in manual] == []


@each_sample
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sample_reads_alike_as_windows_saves_it(memory, tmp_path, name, encoding):
    path, files = copied(name, tmp_path)
    for file in files:
        file.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    import_file(memory, path)
    assert said(memory) == RIGHT[name][2]


@each_sample
def test_a_sample_reads_alike_with_its_keys_reversed(memory, tmp_path, name):
    path, files = copied(name, tmp_path)
    for file in (one for one in files if one.suffix == ".json"):
        value = json.loads(file.read_bytes(), object_pairs_hook=lambda pairs: dict(pairs[::-1]))
        file.write_text(json.dumps(value))
    import_file(memory, path)
    assert said(memory) == RIGHT[name][2]


@each_sample
def test_a_sample_reads_alike_in_a_zip_in_a_zip(memory, tmp_path, name):
    path, _ = copied(name, tmp_path / "copy")
    inner = shutil.make_archive(tmp_path / "inner", "zip", path if path.is_dir() else path.parent)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w", zipfile.ZIP_DEFLATED) as outer:
        outer.write(inner, "User Online Activity/Conversations-0001.zip")
        outer.writestr("Financial/invoices.csv", "number,amount\n1,20\n")
        outer.writestr("report.html", "<p>Report</p>")
    import_file(memory, tmp_path / "outer.zip")
    assert said(memory) == RIGHT[name][2]
    if name != "notes":
        assert import_file(memory, path).added == 0


@pytest.mark.parametrize(
    "name",
    [
        "claude-code/transcript.jsonl",
        "codex/rollout-2025-03-14T09-04-00-sample.jsonl",
        "mcp-memory/memory.jsonl",
    ],
)
def test_a_transcript_that_grows_adds_only_its_new_turns(memory, tmp_path, name):
    whole, path = (SAMPLES / name).read_bytes(), tmp_path / "growing.jsonl"
    # Most cuts fall inside a line, as when the agent is still writing.
    for end in [*range(whole.index(b"\n") + 2, len(whole), 150), len(whole)]:
        path.write_bytes(whole[:end])
        assert import_file(memory, path).replaced == 0
    assert said(memory) == RIGHT.get(name, RIGHT["codex"])[2]


def test_agents_and_runs_of_mem0_have_scopes_of_their_own(memory):
    assert import_file(memory, SAMPLES / "mem0").scopes == {
        "sample-ann": 2,
        "agent:sample-planner": 1,
        "agent:sample-buyer": 1,
        "run:sample-run-1": 1,
    }


def test_a_note_is_found_by_its_name_title_alias_and_labels(memory):
    import_file(memory, SAMPLES / "notes")
    import_file(memory, SAMPLES / "google-keep")
    found = {"quince": "Boil", "irrigation": "pipe", "dripline": "pipe", "plumbing": "pipe"}
    for word, part in (found | {"rhubarb": "Nursery", "butt": "tap", "repairs": "tap"}).items():
        assert part in memory.search(word)[0].text
    assert {one.tags for one in memory.memories()} == {(), ("summer", "plumbing"), ("repairs",)}


def test_a_bad_cell_goes_into_the_metadata_and_is_named(memory, memsift):
    import_file(memory, path := SAMPLES / "csv-bad-cell" / "log.csv")
    assert [(one.importance, one.metadata) for one in memory.memories()] == [
        (0.4, {}),
        (0.6, {"date": "some day soon"}),
        (None, {"importance": "very high"}),
    ]
    printed = memsift("import", path, "--store", ":memory:", "--embedder", "none").out
    assert "line 3: 'some day soon'" in printed and "line 4: importance 'very high'" in printed


@pytest.mark.parametrize(
    ("before", "after", "columns"),
    [
        ("before/log.csv", "after/log.csv", {}),
        ("unnamed.csv", "unnamed.csv", {"timestamp": "Logged"}),
    ],
)
def test_rows_that_gain_a_time_keep_their_ids(memory, before, after, columns):
    folder = SAMPLES / "csv-time-added"
    import_file(memory, folder / before)
    names = [one.id for one in memory.memories()]
    summaries = [import_file(memory, folder / after, columns=columns) for _ in range(2)]
    assert [(one.added, one.replaced) for one in summaries] == [(0, 3), (0, 0)]
    assert import_file(memory, folder / before).unchanged == 3
    assert [(one.id, one.timestamp.day) for one in memory.memories()] == [
        *zip(names, (14, 15, 21), strict=True)
    ]
