import gzip
import json
import zipfile

import pytest
from support import NOW, WordEmbedder, ids, texts, utc, write_lines

from retrieval import Retriever
from retrieval.formats import import_file, importer, input_files, json_stream


def test_a_csv_as_a_spreadsheet_saves_it(load):
    long = "word " * 40_000 + "end"
    rows = [
        "Notes",
        "",
        "Text;Timestamp;Importance",
        f"{long};03/04/2025;0,5",
        ";;",
        '"a;\r\nb";25/12/2025;80%',
    ]
    memories, summary = load("\ufeff" + "\r\n".join(rows))
    assert [(m.text, m.timestamp, m.importance) for m in memories] == [
        (long, utc(2025, 4, 3), 0.5),
        ("a;\nb", utc(2025, 12, 25), 0.8),
    ]
    assert summary.skipped == {"a row above the header": 1}


def test_an_ambiguous_date_names_its_option(load):
    content = "text,date\nx,03/04/2025\n"
    for more in ("", "y,13/04/2025\nz,04/13/2025"):
        with pytest.raises(ValueError, match=r"line 2: '03/04/2025'.*--date-order"):
            load(content + more)
    assert load(content, date_order="mdy")[0][0].timestamp == utc(2025, 3, 4)
    assert load(content + "y,04/13/2025")[0][0].timestamp == utc(2025, 3, 4)


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-14 15:30",
        "2025-03-14T16:30:00.0000000+01:00",
        "2025/3/14 15:30:00",
        "14.03.2025 15:30",
        "3/14/25 3:30 PM",
        "14-Mar-2025 15:30",
        "Friday, March 14th, 2025 at 3:30pm",
        "Fri, 14 Mar 2025 15:30:00 GMT",
        "Fri Mar 14 2025 17:30:00 GMT+0200 (Eastern European Time)",
        "2025年3月14日 15:30",
        "1741966200",
        "1741966200000",
        "20250314153000",
        "45730,6458333",
    ],
)
def test_date_spellings(load, spelling):
    [memory], _ = load(f"text\tCreated At\nx\t{spelling}\n")
    assert memory.timestamp == utc(2025, 3, 14, 15, 30)


@pytest.mark.parametrize(
    "spelling", ["March 14", "2025", "31/02/2025", "soon", "1.74197E+12", "14 Mar 2025 9:00 CST"]
)
def test_what_is_no_whole_date_is_reported_and_never_guessed(load, spelling):
    memories, summary = load(f"text,date\nx,{spelling}\ny,N/A\n")
    assert [(m.text, m.timestamp) for m in memories] == [("x", None), ("y", None)]
    assert memories[0].metadata == {"date": spelling}
    assert "line 2" in summary.examples["a value that cannot be read (its memory is in)"][0]


def test_columns_are_found_by_name_or_chosen(load):
    content = 'AuthorID,Author,Date,Time,Content,Type\n17,ann,2025-03-14,15:30,"hi, there",reply\n'
    [memory], _ = load(content)
    assert (memory.speaker, memory.text, memory.timestamp) == (
        "ann",
        "hi, there",
        utc(2025, 3, 14, 15, 30),
    )
    assert memory.metadata == {"AuthorID": "17", "type": "reply"}
    assert load(content, columns={"speaker": "authorid"})[0][0].speaker == "17"
    assert texts(load("Remark\none, two\n", columns={"text": "Remark"})[0]) == ["one, two"]
    with pytest.raises(ValueError, match="--column text="):
        load("Remark,When\nx,y\n", "file.csv")
    with pytest.raises(ValueError, match="no column 'Who'"):
        load(content, columns={"speaker": "Who"})


def test_a_bad_row_or_line_costs_only_itself(load):
    memories, summary = load('text,id\na,1\nb,2,3\nc,1\nd,4\n"e,5\nf,6\n')
    assert (texts(memories), sum(summary.skipped.values())) == (["a", "d"], 3)
    lines = [
        '{"text": "a"}',
        '{"text": "b',
        '{"text": "\\ud800"}',
        '{"other": 1}',
        "7",
        '{"text": "c"}',
    ]
    memories, summary = load("\n".join(lines))
    assert (texts(memories), sum(summary.skipped.values())) == (["a", "c"], 4)


SAVED_AS = [
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.encode("utf-16-be"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: f"\n\n{text}\n\n".encode(),
    lambda text: gzip.compress(text.encode()),
]


@pytest.mark.parametrize(
    "clean",
    [
        'text,speaker\n"café\nau lait",Zoë\ntea,Al\n',
        '{"text": "café"}\n{"text": "tea"}\n',
        '[\n{"text": "café"},\n"tea"\n]',
        "---\ndate: 2025-03-14\n---\n# Café\n\ntea\n",
        "café\nau lait\n\ntea\n",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(load, clean):
    expected = load(clean)
    assert "afé" in expected[0][0].text
    assert all(load(save(clean)) == expected for save in SAVED_AS)
    with pytest.raises(ValueError, match="--encoding cp1252"):
        load(clean.encode("cp1252"))
    assert load(clean.encode("cp1252"), encoding="cp1252") == expected


def test_json_lines_from_pandas_and_under_a_remark(load):
    [memory], _ = load('# notes\n{"id": 1.0, "text": "a", "importance": NaN, "x": NaN}', "f.jsonl")
    assert (memory.id, memory.importance, memory.metadata) == ("1", None, {})


@pytest.mark.parametrize("field", ["superseded_at", "last_accessed"])
def test_a_history_of_the_wrong_type_is_skipped(load, field):
    memories, summary = load(json.dumps({"text": "a", field: []}))
    assert (memories, summary.skipped) == ([], {"a value that cannot be read": 1})


def test_plain_text_goes_by_paragraph_or_else_by_line(load):
    assert texts(load("Notes\nlimit is 20\nlimit is 200\n")[0]) == [
        "Notes",
        "limit is 20",
        "limit is 200",
    ]
    assert texts(load("one\ntwo\n\n\nthree")[0]) == ["one\ntwo", "three"]


def test_an_edited_note_replaces_its_old_self(store, tmp_path):
    vault = tmp_path / "vault"
    (vault / ".obsidian").mkdir(parents=True)
    (vault / ".obsidian" / "app.json").write_text('{"text": "settings"}')
    (vault / "2025-03-14.md").write_text("Watered the fern.")
    (vault / "plan.md").write_text(
        "---\ntags: [a, no]\ncreated: 2024-01-02\nimportance: 0.9\n---\nGo by train."
    )
    (vault / "rule.md").write_text("---\nnot: [front matter\n---\nText.")
    (vault / "photo.png").write_bytes(b"\x89PNG")
    assert import_file(store, vault).skipped == {"not a text, Markdown, CSV or JSON file": 1}
    daily, plan, rule = store.memories()
    assert (daily.id, daily.timestamp, plan.timestamp) == (
        "vault/2025-03-14.md",
        utc(2025, 3, 14),
        utc(2024, 1, 2),
    )
    assert (plan.importance, plan.metadata["tags"], rule.text) == (
        0.9,
        ["a", "no"],
        "rule\n\n---\nnot: [front matter\n---\nText.",
    )
    (vault / "plan.md").write_text("Go by ferry.")
    summary = import_file(store, vault)
    assert (summary.added, summary.replaced, summary.unchanged) == (0, 1, 2)
    assert (store.search("train", mode="lexical"), store.count()) == ([], 3)


def test_an_interrupted_import_resumes_and_embeds_nothing_twice(tmp_path, monkeypatch):
    class Interrupted(WordEmbedder):
        def embed_documents(self, texts):
            if len(self.embedded) == 20 and not stops:
                stops.append(texts)
                raise KeyboardInterrupt
            return super().embed_documents(texts)

    monkeypatch.setattr(importer, "_BATCH", 10)
    stops, embedder = [], Interrupted()
    store = Retriever(embedder=embedder)
    fern = [{"text": "watered the fern", "timestamp": day} for day in ("2026-01-01", "2026-01-02")]
    path = write_lines(
        tmp_path / "f", [*({"text": f"limit is {n}"} for n in range(40)), *fern, fern[0]]
    )
    assert import_file(store, path, dry_run=True).added == 43 and store.count() == 0
    with pytest.raises(KeyboardInterrupt):
        import_file(store, path)
    assert [import_file(store, path).added for _ in range(2)] == [23, 0]
    assert (store.count(), len(embedder.embedded), len(set(embedder.embedded))) == (43, 41, 41)


def test_an_old_memory_keeps_its_date(store, tmp_path):
    import_file(
        store,
        write_lines(tmp_path / "f", [{"text": "renewed the lease", "timestamp": "2021-06-10"}]),
    )
    assert store.search("lease", where={"timestamp": {"$gte": "2021-01-01", "$lte": "2021-12-31"}})
    assert not store.search("lease", where={"timestamp": {"$gte": NOW}})


def test_links_may_point_down_the_file_and_bad_ones_are_reported(store, tmp_path):
    links = {"a": "b", "b": None, "c": "ghost", "d": "e", "e": "d"}
    path = write_lines(
        tmp_path / "f", [{"id": n, "text": "x", "supersedes": s} for n, s in links.items()]
    )
    for _ in range(2):
        assert sum(import_file(store, path).skipped.values()) == 2
        assert ids(store.history("a")) == ["b", "a"] and store.count() == 5


@pytest.mark.parametrize("chunk", [1, 3, 16])
def test_json_is_read_alike_wherever_a_chunk_ends(load, monkeypatch, chunk):
    items = [
        {"text": f'é "{n}" \\ \U0001f680' * n, "metadata": {"n": [-1.5e-7, True, None]}}
        for n in range(1, 30)
    ]
    expected = load(json.dumps(items), "f.json")
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    assert load(json.dumps(items), "f.json") == expected and len(expected[0]) == 29


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '[{"text": "a"},\n{"text": "b',
            r"line 2, is not valid JSON.* 1 memories before that are in",
        ),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04 cut short", "damaged or incomplete zip"),
        (b"%PDF-1.7", "not a text file"),
        (gzip.compress(b"text " * 9000)[:-30], "cannot be unpacked"),
    ],
    ids=range(5),
)
def test_a_damaged_file_is_named(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_an_archive_past_the_limit_is_refused(load, store, tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_UNPACKED_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "a" * 20_000)
    with pytest.raises(ValueError, match="the limit is 10,000"):
        import_file(store, tmp_path / "big.zip")
    with pytest.raises(ValueError, match="more than 10,000 bytes"):
        load(gzip.compress(b"a" * 200_000))


def test_the_command_summarises_and_a_dry_run_makes_no_store(memsift, tmp_path):
    path = write_lines(tmp_path / "f.jsonl", [{"Body": "a note", "user": "ann"}, {"Body": " "}])
    flags = ("--store", tmp_path / "m.db", "--embedder", "none", "--column", "scope=user")
    assert "1 added" in memsift("import", path, "--dry-run", *flags).out
    assert not (tmp_path / "m.db").exists()
    printed = memsift("import", path, *flags).out
    assert "1 in scope 'ann'" in printed and "skipped 1: no text\n    f.jsonl, line 2" in printed
    assert json.loads(memsift("import", path, "--json", *flags).out)["unchanged"] == 1
    assert "store itself" in memsift("import", tmp_path / "m.db", *flags, status=1).err
    path.write_text("")
    assert "holds no memory" in memsift("import", path, *flags, status=1).err
