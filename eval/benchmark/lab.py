"""Builds each system once in a working folder, and times calls in turns."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.benchmark.corpus import Batch, Corpus, Lookup
from retrieval.eval.benchmark.report import Row
from retrieval.eval.benchmark.systems import SYSTEMS, Memsift, System

_TURN = 20
_SECONDS_A_SYSTEM = 3


class Sizes(NamedTuple):
    """Numbers of memories, but for `scopes` and `queries`."""

    small: int
    medium: int
    large: int
    huge: int
    scopes: int
    indexed: int
    queries: int


FULL = Sizes(1000, 10_000, 100_000, 1_000_000, scopes=1000, indexed=2000, queries=300)
TRIAL = Sizes(300, 600, 1000, 2000, scopes=5, indexed=40, queries=20)


class Lab:
    def __init__(self, corpus: Corpus, folder: Path, sizes: Sizes) -> None:
        self.corpus = corpus
        self.folder = folder
        self.sizes = sizes
        self.lookup = Lookup({}, corpus.model)
        self._ready: set[Path] = set()

    @cached_property
    def texts(self) -> list[str]:
        return self.corpus.queries[: self.sizes.queries]

    @cached_property
    def queries(self) -> list[tuple[str, Any]]:
        return [(text, self.lookup.embed_query(text)) for text in self.texts]

    def built(self, name: str, size: int | str, batches: Iterable[Batch] | None = None) -> Path:
        """The system's folder. One that an earlier run finished is used again."""
        folder = self.folder / re.sub(r"\W+", "-", f"{name} {size}")
        system = SYSTEMS[name](folder, self.lookup)
        if not (done := folder.with_suffix(".done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            system.build(batches or self.corpus.batches(0, int(size)))
            done.touch()
        if folder not in self._ready:
            system.refresh()
            self._ready.add(folder)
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
        """Runs a task of `fresh`, and adds its whole time as "process_ms".

        That process has no model, so memsift must have made the same searches in this one.
        """
        (self.folder / "queries").write_bytes(pickle.dumps((self.queries, self.lookup.known)))
        command = [sys.executable, "-m", f"{__package__}.fresh", task, self.folder, *arguments]
        started = time.time()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        figures: dict[str, float] = json.loads(done.stdout)
        return figures | {"process_ms": 1000 * (figures["answered_at"] - started)}


def take_turns(
    calls: Mapping[str, Callable[..., Any]], inputs: Sequence[Sequence[Any]]
) -> dict[str, Row]:
    """Each call gets the same inputs, a few at a time in turn, so that noise meets all alike.

    An untimed round comes first. A slow call stops early in it, and is timed on what it reached.
    """
    reached = dict.fromkeys(calls, len(inputs))
    for is_timed in (False, True):
        seconds: dict[str, list[float]] = {name: [] for name in calls}
        for at in range(0, len(inputs), _TURN):
            for name, call in calls.items():
                if not is_timed and sum(seconds[name][_TURN:]) > _SECONDS_A_SYSTEM:
                    reached[name] = len(seconds[name])
                for arguments in inputs[at : min(at + _TURN, reached[name])]:
                    started = time.perf_counter()
                    call(*arguments)
                    seconds[name].append(time.perf_counter() - started)
    times = {name: (1000 * np.percentile(own, [50, 95])).tolist() for name, own in seconds.items()}
    return {name: {"system": name, "p50": p50, "p95": p95} for name, (p50, p95) in times.items()}


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
