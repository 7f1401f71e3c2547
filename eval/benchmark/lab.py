"""Builds each system once in a working folder, and times calls in turns."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.benchmark.corpus import Batch, Corpus, Lookup
from retrieval.eval.benchmark.systems import SYSTEMS, Memsift, System

_TURN = 20
_SECONDS_A_SYSTEM = 10


class Timing(NamedTuple):
    """In milliseconds."""

    p50: float
    p95: float


class Lab:
    def __init__(self, corpus: Corpus, folder: Path) -> None:
        self.corpus = corpus
        self.folder = folder
        self.lookup = Lookup(corpus.query_vectors(), corpus.model)
        self.queries = [(text, self.lookup.known[text]) for text in corpus.queries]

    def built(self, name: str, size: int | str, batches: Iterable[Batch] | None = None) -> Path:
        """The system's folder. One that an earlier run finished is used again."""
        folder = self.folder / re.sub(r"\W+", "-", f"{name} {size}")
        if not (done := folder.with_suffix(".done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            SYSTEMS[name](folder, self.lookup).build(batches or self.corpus.batches(0, int(size)))
            done.touch()
        return folder

    def open(self, name: str, size: int | str, *, copy: bool = False) -> System:
        folder = self.built(name, size)
        if copy:
            shutil.rmtree(scratch := folder.with_suffix(".copy"), ignore_errors=True)
            folder = shutil.copytree(folder, scratch)
        system = SYSTEMS[name](folder, self.lookup)
        system.open()
        return system

    def memsift(self, size: int | str, *, copy: bool = False) -> Memsift:
        system = self.open("memsift", size, copy=copy)
        assert isinstance(system, Memsift)
        return system

    def in_new_process(self, task: str, *arguments: object) -> dict[str, float]:
        """Runs a task of `fresh`, and adds its whole time as "process_ms"."""
        texts, vectors = zip(*self.lookup.known.items(), strict=True)
        np.savez(self.folder / "queries.npz", texts=texts, vectors=vectors)
        command = [sys.executable, "-m", f"{__package__}.fresh", task, self.folder, *arguments]
        started = time.time()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        figures: dict[str, float] = json.loads(done.stdout)
        return figures | {"process_ms": 1000 * (figures["answered_at"] - started)}


def take_turns(
    calls: Mapping[str, Callable[..., Any]], inputs: Sequence[Sequence[Any]]
) -> dict[str, Timing]:
    """Each call gets the same inputs, a few at a time in turn, so that noise meets all alike.

    An untimed round comes first. A slow call stops early in each round.
    """
    for _ in ("untimed", "timed"):
        seconds: dict[str, list[float]] = {name: [] for name in calls}
        for at in range(0, len(inputs), _TURN):
            for name, call in calls.items():
                if sum(seconds[name]) > _SECONDS_A_SYSTEM:
                    continue
                for arguments in inputs[at : at + _TURN]:
                    started = time.perf_counter()
                    call(*arguments)
                    seconds[name].append(time.perf_counter() - started)
    return {name: Timing(*(1000 * np.percentile(own, [50, 95]))) for name, own in seconds.items()}


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
