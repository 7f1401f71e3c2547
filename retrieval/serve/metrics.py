"""Prometheus metrics. No label holds a scope or any other text of a user's."""

import os
import time
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retrieval.core.results import Results

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        timing = partial(Histogram, buckets=_BUCKETS, registry=registry)
        self.requests = timing("memsift_request_seconds", "HTTP requests.", ["route", "status"])
        self._stages = timing("memsift_search_stage_seconds", "The stages of a search.", ["stage"])
        self._reranks = Counter(
            "memsift_rerank", "Searches by what the reranker did.", ["status"], registry=registry
        )
        for status in ("swapped", "fallback"):
            self._reranks.labels(status)
        self._degraded = Counter(
            "memsift_degraded_searches",
            "Searches that went on by keywords, because the embedder failed.",
            registry=registry,
        )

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


class Timed:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's own path: a caller could make any number of others.
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(route, message["status"]).observe(
                    time.perf_counter() - started
                )
            await send(message)

        await self._app(scope, receive, send_timed)
