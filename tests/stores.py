"""For tests of what a store keeps: an embedder with token data, and ways behind memsift's back."""

import gzip
import subprocess
import sys
from hashlib import shake_128
from pathlib import Path

from support import ROOT, WordEmbedder, sql

from retrieval import Retriever
from retrieval.embed.base import Model
from retrieval.retriever import store_of
from retrieval.store.reader import ScopeReader


class TokenEmbedder(WordEmbedder, Model):
    """Its token data is 12 bytes for each word, which follow from the text."""

    name = "tokens for tests"
    gives_tokens = True

    def embed_passages(self, texts):
        return self.embed_documents(texts), list(map(self.tokens_of, texts))

    def tokens_of(self, text):
        return shake_128((self.salt + text).encode()).digest(12 * len(text.split()))


def open_store(location, **options):
    return Retriever(store=location, **{"embedder": TokenEmbedder(), "timezone": "UTC"} | options)


def stored_tokens(store, name, scope="default"):
    """The token data of each passage of a memory."""
    with store_of(store).database.reading() as db:
        reader = ScopeReader(db, scope)
        memory = reader.by_id([name])[name]
        return reader.tokens([(memory.serial, at) for at in range(len(memory.spans))])


def whole(store, table):
    """What to select from, for a table's private columns."""
    return f"{table} JOIN {table}_slots USING (slot)" if isinstance(store, Path) else table


def overwrite(store, table, assignment, where):
    """Damage a private column."""
    if isinstance(store, Path):
        where = f"slot IN (SELECT slot FROM {whole(store, table)} WHERE {where})"
        table += "_slots"
    sql(store, f"UPDATE {table} SET {assignment} WHERE {where}")


def bytes_of(folder):
    """Read in another process: closing a file here would drop this process's locks on it."""
    program = "import sys; sys.stdout.buffer.writelines(open(p, 'rb').read() for p in sys.argv[1:])"
    command = [sys.executable, "-S", "-c", program, *folder.iterdir()]
    return subprocess.run(command, capture_output=True, check=True).stdout


def unpack_fixture(format, path):
    path.write_bytes(gzip.decompress((ROOT / f"tests/fixtures/format-{format}.db.gz").read_bytes()))
    return path
