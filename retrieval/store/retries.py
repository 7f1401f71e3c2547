"""Run a call again when its connection to a server is lost part of the way through."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from retrieval.errors import StoreError

P = ParamSpec("P")
T = TypeVar("T")

OUTAGE_SECONDS = 30.0
"""How long calls wait for a server to come back."""
PAUSE_SECONDS = 0.1


class Interrupted(StoreError):
    """The transaction is known to be undone, and may succeed if it is run again."""


class InDoubt(StoreError):
    """Nobody can say whether the transaction was committed, so it is never run again."""


def retrying(call: Callable[[], T]) -> T:
    deadline = None
    while True:
        try:
            return call()
        except Interrupted:
            deadline = deadline or time.monotonic() + OUTAGE_SECONDS
            if time.monotonic() >= deadline:
                raise
        time.sleep(PAUSE_SECONDS)


def retried(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return retrying(lambda: function(*args, **kwargs))

    return wrapper
