"""Builds each system once in a working folder, and times calls in turns."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.benchmark.corpus import SCOPE_SIZE, Corpus, Lookup
from retrieval.eval.benchmark.report import P50, P95, Row
from retrieval.eval.benchmark.systems import FILE, SYSTEMS
from retrieval.eval.vector_cache import CachedEmbedder

from retrieval import Retriever

MEMSIFT = (sys.executable, "-m", "retrieval.cli")
Calls = dict[str, Callable[..., Any]]


class Sizes(NamedTuple):
    """The first four are numbers of memories. `chat` is the messages of the shorter chat."""

    small: int
    large: int
    huge: int
    indexed: int
    scopes: int
    queries: int
    chat: int
    turns: int


FULL = Sizes(1000, 100_000, 1_000_000, 2000, scopes=250, queries=300, chat=200, turns=60)
TRIAL = Sizes(100, 300, 600, 40, scopes=3, queries=20, chat=8, turns=4)


class Lab:
    def __init__(self, datasets: Path, folder: Path, sizes: Sizes, postgres: str | None) -> None:
        self.datasets, self.folder, self.sizes, self.postgres = datasets, folder, sizes, postgres
        self.model = CachedEmbedder(Lookup.name, folder / "vectors.db")
        self.lookup = Lookup({}, self.model)
        self.cleanup = ExitStack()
        """What ends with the current scenario."""

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.datasets, self.model)

    @cached_property
    def queries(self) -> list[tuple[str, Any]]:
        texts = self.corpus.questions[: self.sizes.queries]
        return [(text, self.lookup.embed_query(text)) for text in texts]

    def systems_at(self, size: int) -> list[str]:
        """LanceDB's docs advise a vector index only at large sizes."""
        lance = ["LanceDB"] if size == self.sizes.small else ["LanceDB, IVF_PQ", "LanceDB, HNSW"]
        return ["memsift", *lance, "Chroma"]

    def prepare(self) -> None:
        for size in (self.sizes.small, self.sizes.large):
            for name in self.systems_at(size):
                self.built(name, size)
        self.built("memsift", self.sizes.huge)
        self.built("memsift", self.sizes.scopes * SCOPE_SIZE, in_scopes=True)

    def built(self, name: str, size: int, *, in_scopes: bool = False) -> Path:
        """The system's folder. One that an earlier run finished is used again."""
        folder = self.folder / re.sub(r"\W+", "-", f"{name} {size}{' in scopes' * in_scopes}")
        if not (done := folder.with_suffix(".done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            SYSTEMS[name](folder, self.lookup).build(self.corpus.batches(size, in_scopes))
            done.touch()
        return folder

    def open(self, name: str, size: int) -> Any:
        system = SYSTEMS[name](self.built(name, size), self.lookup)
        system.open()
        if retriever := getattr(system, "retriever", None):
            self.cleanup.enter_context(retriever).warmup()
        return system

    def retriever(self, store: Path | str, **options: Any) -> Retriever:
        """Warmed up. Unless the options say otherwise, it runs the default embedder."""
        retriever = self.cleanup.enter_context(Retriever(store=store, **options))
        retriever.warmup()
        return retriever

    def scratch(self, like: Path | None = None) -> Path:
        """The path of a temporary store: a new one, or a copy of the one in that folder."""
        folder = Path(self.cleanup.enter_context(TemporaryDirectory(dir=self.folder)))
        return (shutil.copytree(like, folder, dirs_exist_ok=True) if like else folder) / FILE

    def in_new_process(self, task: str, *arguments: object) -> dict[str, float]:
        """Runs a task of `fresh`, and adds the time to its first answer as "process_ms".

        A search there has no model, so memsift must have made the same searches in this process.
        """
        command = [sys.executable, "-m", f"{__package__}.fresh", task, *map(str, arguments)]
        given, started = pickle.dumps((self.queries, self.lookup.known)), time.time()
        done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True)
        figures: dict[str, float] = json.loads(done.stdout)
        return figures | {"process_ms": 1000 * (figures["answered_at"] - started)}


def take_turns(calls: Calls, inputs: Sequence[Sequence[Any]], at_once: int = 1) -> dict[str, Row]:
    """Each call gets the same inputs, a few at a time in turn, so that noise meets all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for at in range(0, len(inputs), at_once):
        for name, call in calls.items():
            for arguments in inputs[at : at + at_once]:
                started = time.perf_counter()
                call(*arguments)
                seconds[name].append(time.perf_counter() - started)
    times = {name: (1000 * np.percentile(own, [50, 95])).tolist() for name, own in seconds.items()}
    return {name: {"": name, P50: p50, P95: p95} for name, (p50, p95) in times.items()}


def time_reads(calls: Calls, inputs: Sequence[Sequence[Any]], at_once: int = 20) -> dict[str, Row]:
    """An untimed round comes first, so that every system has loaded what it needs."""
    take_turns(calls, inputs, at_once)
    return take_turns(calls, inputs, at_once)
