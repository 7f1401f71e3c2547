"""What must be measured in a new process: opening, a first answer, and resident memory."""

import json
import pickle
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

PEER_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_QUESTION = "What did Caroline research?"


def search(name: str, folder: str, searches: str, *scopes: str) -> dict[str, float]:
    """Open and search once, with the libraries already imported. Then search on."""
    from retrieval.eval.benchmark.corpus import Lookup
    from retrieval.eval.benchmark.systems import SYSTEMS, Memsift

    queries, known = pickle.load(sys.stdin.buffer)
    system = SYSTEMS[name](Path(folder), Lookup(known))
    import_module(system.library)

    def ask(number: int) -> None:
        options: dict[str, Any] = {"scope": scopes[number]} if scopes else {}
        system.search(*queries[number % len(queries)], **options)

    started = time.perf_counter()
    system.open()
    ask(0)
    figures = {"open_ms": 1000 * (time.perf_counter() - started), "answered_at": time.time()}
    if isinstance(system, Memsift):
        # Its RAM must include all that many searches would load in time.
        system.retriever.warmup()
    for number in range(1, int(searches)):
        ask(number)
    return figures


def answer_with_memsift(store: str) -> dict[str, float]:
    from retrieval import Retriever

    [(hit.id, hit.text) for hit in Retriever(store=store).search(_QUESTION)]
    return {"answered_at": time.time()}


def answer_with_lancedb(folder: str) -> dict[str, float]:
    import lancedb
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(PEER_EMBEDDER, device="cpu", local_files_only=True)
    query = lancedb.connect(folder).open_table("memories").search(query_type="hybrid")
    query.vector(model.encode(_QUESTION)).text(_QUESTION).limit(10).to_list()
    return {"answered_at": time.time()}


def _peak_megabytes() -> float:
    """Linux only. Unlike getrusage, it does not start from the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]) | {"resident_mb": _peak_megabytes()}))
