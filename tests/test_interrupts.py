"""Ctrl-C at any moment leaves a Retriever usable, and other threads and processes free."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from stores import open_store

from retrieval.formats.exporter import spooled
from retrieval.store import base


def interrupt(call, moment):
    """Raises where Python would handle a signal: as a function starts, or a built-in returns."""
    moments = count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return next(moments)


# Drivers complain as their half-run generators are collected.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["get", "search", "write", "access", "export"])
def test_an_interrupted_call_holds_nothing(location, monkeypatch, name):
    store, numbers = open_store(location), count()
    monkeypatch.setattr(base, "LOCK_SECONDS", 3)
    store.add_many({"id": str(n), "text": f"note {n}"} for n in range(5))
    call = {
        "get": lambda: store.get("1"),
        "search": lambda: store.search("note"),
        "write": lambda: store.update("1", text=f"note {next(numbers)}"),
        "access": lambda: store.record_access("1"),
        "export": lambda: spooled(store, None, "jsonl")[0].close(),
    }[name]
    call()
    moments = interrupt(call, None)
    tries = 12 if isinstance(location, str) else 200 if name in ("get", "search") else 40
    # A shell or a notebook keeps the traceback, so nothing may depend on its being collected.
    kept = []
    with ThreadPoolExecutor(1) as other:
        for moment in range(0, moments, 1 + moments // tries):
            kept.append(interrupt(call, moment))
            other.submit(call).result(20)
        assert sum(isinstance(one, KeyboardInterrupt) for one in kept) > len(kept) / 2
        assert len(store.search("note")) == 5
        other.submit(store.close).result(4)
