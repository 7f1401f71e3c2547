"""Prometheus metrics. No label holds a scope or any other text of a user's."""

import os
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from retrieval.core.results import Results

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        timing = partial(Histogram, buckets=_BUCKETS, registry=registry)
        self.requests = timing("memsift_request_seconds", "HTTP requests.", ["route", "status"])
        self._stages = timing("memsift_search_stage_seconds", "The stages of a search.", ["stage"])
        counter = partial(Counter, registry=registry)
        self._reranks = counter("memsift_rerank", "Searches by what the reranker did.", ["status"])
        for status in ("swapped", "fallback"):
            self._reranks.labels(status)
        degraded = "Searches that went on by keywords, because the embedder failed."
        self._degraded = counter("memsift_degraded_searches", degraded)

    def searched(self, results: Results) -> Results:
        """Count a search, and hand its results on."""
        for stage, spent in results.seconds.items():
            self._stages.labels(stage).observe(spent)
        self._reranks.labels(results.rerank.status).inc()
        self._degraded.inc(results.degraded is not None)
        return results

    def text(self) -> bytes:
        """Of all workers together."""
        if FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call,unused-ignore]
        return generate_latest(registry)
