"""What the stores in fixtures/old hold. Each was written once, by the release that its name gives.

`notes-N.db.gz` is from `write_notes`, `sources-2.db.gz` from `write_sources`, and `schema-N.sql.gz`
is what pg_dump gave for an empty store on a server. Format 1 is release 0.1.0, and 2 is 0.2.0.
"""

import gzip
import random
import sqlite3
from contextlib import closing

from support import ROOT, chat

from retrieval.formats import import_file

FIXTURES = ROOT / "tests" / "fixtures"
NOTES = [
    {"id": str(n), "text": f"note w{n} " * (1 if n else 400), "session": "s", "metadata": {"n": n}}
    for n in range(600)
]
TABLES = {
    "keep.csv": 'note,Tags,pinned\nBuy milk,"home, shop",yes\nCall Bo,,\nOdd one,[1],maybe\n',
    "keep.jsonl": '{"text": "Buy milk", "tags": ["home", "shop"], "pinned": true}\n',
}
SAMPLES = [
    # 0.2.0 had no reader for Gemini CLI.
    *sorted(
        {one.name for one in (FIXTURES / "samples").glob("[!.]*") if "time" not in one.name}
        - {"gemini"}
    ),
    "csv-time-added/before",
]


def talk(subject, length=8):
    return [
        f"{('Tell me', 'Here is')[at % 2]} fact {at} about the {subject} in the garden"
        for at in range(length)
    ]


def forked(subject, at, length):
    return talk(subject)[:at] + talk(f"other {subject}", length)[at:]


# For each session, the transcripts that were observed. The last is the chat as it stands.
CHATS = {
    "plain": [talk("pond")[:end] for end in (2, 4, 6, 8)],
    "deleted": [talk("shed")],
    "opening deleted": [talk("gate")],
    "corrected": [talk("hedge")],
    "all corrected": [talk("safe", 2)],
    "regenerated": [talk("lawn", 4), forked("lawn", 3, 4), forked("lawn", 3, 4) + talk("lawn")[4:]],
    "edited": [talk("bench"), forked("bench", 2, 4)],
    "resumed": [talk("tree", 6), forked("tree", 2, 4), talk("tree")],
    "begun earlier": [talk("path")[4:], talk("path")],
    "added first": [talk("well")],
    "uncleaned": [
        [
            *talk("bed", 2),
            "<system-reminder>The list is empty.</system-reminder>",
            "Shall I go on?",
            "<system-reminder>It is late.</system-reminder> Use DB_PASSWORD=plum-42-zq81",
            "<think>Or perhaps not.</think>I will use that.",
        ]
    ],
}
DELETED = [*talk("shed")[2:5], *talk("gate")[:2]]
CORRECTED = [talk("hedge")[2], talk("hedge")[7], *talk("safe", 2)]


def write_notes(store, folder, format):
    """Three in four notes are deleted. With these seeds, some of their bytes stay in the file."""
    chance = random.Random({1: 27, 2: 7}[format])
    doomed = [
        {
            "id": f"zq{chance.getrandbits(20)}id{n}",
            "text": f"zq{n}kv" + " word" * chance.randint(3, 40),
        }
        for n in range(1800)
    ]
    store.add_many(one for n in range(600) for one in [NOTES[n], *doomed[3 * n : 3 * n + 3]])
    chance.shuffle(doomed)
    for at in range(0, 1800, 300):
        store.delete(one["id"] for one in doomed[at : at + 300])
    store.delete(store.add("gone", supersedes="7"))
    store.update("11", supersedes="10", derived_from=["12"])
    for name, content in TABLES.items():
        (folder / name).write_text(content)
        import_file(store, folder / name, scope=name)


def write_sources(store):
    store.add_many({"text": f"An earlier note, number {n}"} for n in range(20))
    store.add_many(
        {"text": one["content"], "speaker": one["role"], "session": "added first"}
        for one in chat(*talk("well", 4))
    )
    for session, transcripts in CHATS.items():
        for said in transcripts:
            store.observe(chat(*said), session=session)
    for one in store.memories():
        if one.text in DELETED:
            store.delete(one.id)
        elif one.text in CORRECTED:
            store.update(one.id, text=f"Corrected, in the chat {one.session}")
    for name in SAMPLES:
        import_file(store, FIXTURES / "samples" / name, scope=name)


def restore(name, location, scratch):
    """Into a file or an empty database. `name` ends in the format, and `scratch` is a new file."""
    is_server = isinstance(location, str)
    (scratch if is_server else location).write_bytes(_unpacked(f"{name}.db"))
    if not is_server:
        return location
    import psycopg

    with psycopg.connect(location) as server, closing(sqlite3.connect(scratch)) as file:
        server.execute(_unpacked(f"schema-{name[-1]}.sql"))
        server.execute(f"INSERT INTO memsift.format VALUES ({name[-1]})")
        held = {table for (table,) in file.execute("SELECT name FROM sqlite_master")}
        for table, columns in server.execute(
            "SELECT table_name, string_agg(column_name, ', ') FROM information_schema.columns "
            "WHERE table_schema = 'memsift' AND table_name = ANY (%s) GROUP BY 1",
            [list(held)],
        ).fetchall():
            slots = f"JOIN {table}_slots USING (slot)" * (f"{table}_slots" in held)
            with server.cursor().copy(f"COPY memsift.{table} ({columns}) FROM STDIN") as copy:
                for row in file.execute(f"SELECT {columns} FROM {table} {slots}"):
                    copy.write_row(row)
    return location


def _unpacked(name):
    return gzip.decompress((FIXTURES / "old" / f"{name}.gz").read_bytes())
