"""Kill writers at random moments, and check that every acknowledged write survives.

python -m retrieval.eval.soak [--kills 200]
"""

import multiprocessing
import random
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.admin.verify import verify
from retrieval.open_store import OpenStore
from retrieval.retriever import Retriever

_WRITERS = 2
_LONGEST_LIFE = 0.15

Change = dict[str, str | None]
"""The new text of each id, or None to delete them all. It must happen whole or not at all."""


class _Embedder:
    def embed_documents(self, texts: list[str]) -> list[np.ndarray]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> np.ndarray:
        return np.random.default_rng(xxh3_64_intdigest(text.encode())).normal(size=64)


def _write(path: Path | str, prefix: str, owned: list[str], pipe: Connection) -> None:
    """Announces each change, makes it, and acknowledges it, until it is killed."""
    chance, number = random.Random(prefix), 0
    retriever = Retriever(store=path, embedder=_Embedder(), rerank=False)
    while True:
        number, action = number + 1, chance.random()
        if action < 0.4 and owned:
            names = chance.sample(owned, min(chance.choice([1, 8]), len(owned)))
        else:
            names = [f"{prefix}x{number}x{at}" for at in range(chance.choice([1, 1, 1, 20]))]
            owned += names
        is_deletion = action < 0.2
        change = {name: None if is_deletion else f"note {name}v{prefix}x{number}" for name in names}
        pipe.send(change)
        if is_deletion:
            retriever.delete(names)
        else:
            retriever.add_many({"id": name, "text": text} for name, text in change.items())
        pipe.send(None)


def _settle(pipe: Connection, model: Change, stored: dict[str, str]) -> list[Change]:
    """Apply one dead writer's changes to the model, and return those that it acknowledged."""
    acknowledged, unfinished = [], None
    with suppress(EOFError, OSError):
        while True:
            if (message := pipe.recv()) is None and unfinished:
                acknowledged.append(unfinished)
            unfinished = message
    for change in acknowledged:
        model |= change
    if unfinished and all(stored.get(name) == text for name, text in unfinished.items()):
        model |= unfinished
    return acknowledged


def soak(path: Path | str, kills: int, seed: int = 0) -> tuple[int, list[str]]:
    """How many writes were acknowledged, and what was found wrong."""
    chance, context = random.Random(seed), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "retrieval.index.vectors"])
    models: list[Change] = [{} for _ in range(_WRITERS)]
    count = 0
    for life in range(-(-kills // _WRITERS)):
        running = []
        for number, model in enumerate(models):
            ours, theirs = context.Pipe(duplex=False)
            owned = [name for name, text in model.items() if text]
            process = context.Process(
                target=_write, args=(path, f"w{number}l{life}", owned, theirs)
            )
            process.start()
            theirs.close()
            running.append((process, ours))
        for process, pipe in running:
            # Most lives end among writes, and some while the store is being opened.
            pipe.poll(30 * (chance.random() < 0.9))
            time.sleep(chance.uniform(0, _LONGEST_LIFE))
            if not process.is_alive():
                return count, [f"A writer failed by itself, with the status {process.exitcode}."]
            process.kill()
            process.join()
        with Retriever(store=path, embedder=_Embedder(), rerank=False) as retriever:
            stored = {str(memory.id): memory.text for memory in retriever.memories()}
            changes = [
                one
                for (_, pipe), model in zip(running, models, strict=True)
                for one in _settle(pipe, model, stored)
            ]
            expected = {name: text for model in models for name, text in model.items() if text}
            problems = [
                f"{name} is wrong or missing." for name, _ in stored.items() ^ expected.items()
            ]
            problems += _unfindable(
                retriever, {name for one in changes for name in one} & stored.keys(), stored
            )
        count += len(changes)
        if problems:
            return count, problems
    with OpenStore(path, read_only=True) as store:
        return count, verify(store)["problems"]


def _unfindable(retriever: Retriever, names: set[str], stored: dict[str, str]) -> list[str]:
    return [
        f"{name} is not found in the mode {mode}."
        for name in sorted(names)
        for mode in ("lexical", "dense")
        if [hit.id for hit in retriever.search(stored[name], 1, mode=mode)] != [name]
    ]


@click.command()
@click.option("--kills", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
def main(kills: int, seed: int) -> None:
    """Two writers at a time add, replace and delete in one scope of a temporary store."""
    with TemporaryDirectory() as folder:
        count, problems = soak(Path(folder, "soak.db"), kills, seed)
    if problems:
        raise click.ClickException("\n".join(problems[:20]))
    click.echo(f"{kills} writers were killed. All {count:,} acknowledged writes survived.")


if __name__ == "__main__":
    main()
