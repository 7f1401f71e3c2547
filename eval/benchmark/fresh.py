"""What must be measured in a new process: opening, a first answer, and resident memory."""

import json
import pickle
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

PEER_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = "What did Caroline research?"


def search(
    work: Path, name: str, folder: str, searches: str, scopes: str = "0", warm: str = ""
) -> dict[str, float]:
    """Open and search once, with the libraries already imported; then search on.

    With `warm`, memsift then loads all that it would load in the course of many searches.
    """
    from retrieval.eval.benchmark.corpus import Lookup
    from retrieval.eval.benchmark.systems import SYSTEMS, Memsift

    queries, known = pickle.loads((work / "queries").read_bytes())
    system = SYSTEMS[name](Path(folder), Lookup(known))
    for library in system.libraries:
        import_module(library)
    started = time.perf_counter()
    system.open()
    figures = {}
    for number in range(int(searches)):
        options: dict[str, Any] = {"scope": f"u{number % int(scopes)}"} if int(scopes) else {}
        system.search(*queries[number % len(queries)], **options)
        if not number:
            figures = {
                "open_ms": 1000 * (time.perf_counter() - started),
                "answered_at": time.time(),
            }
            if warm and isinstance(system, Memsift):
                system.retriever.warmup()
    return figures


def answer_with_memsift(_: Path, store: str) -> dict[str, float]:
    from retrieval import Retriever

    Retriever(store=store, rerank=False).search(QUESTION)
    return {"answered_at": time.time()}


def answer_with_lancedb(_: Path, folder: str) -> dict[str, float]:
    import lancedb
    from sentence_transformers import SentenceTransformer

    vector = SentenceTransformer(PEER_EMBEDDER, device="cpu", local_files_only=True).encode(
        QUESTION
    )
    table = lancedb.connect(folder).open_table("memories")
    table.search(query_type="hybrid").vector(vector).text(QUESTION).limit(10).to_list()
    return {"answered_at": time.time()}


def _peak_megabytes() -> float:
    """Linux only. Unlike getrusage, it does not start from the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


if __name__ == "__main__":
    task, work, *arguments = sys.argv[1:]
    print(json.dumps(globals()[task](Path(work), *arguments) | {"resident_mb": _peak_megabytes()}))
