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
    """The transaction was undone, and may succeed if it is run again."""


class InDoubt(Interrupted):
    """The connection was lost during the commit, which may have happened."""


def retrying(call: Callable[[], T], advice: Callable[[], str] = str) -> T:
    """`call` must be safe to repeat. If a commit stays in doubt, the error ends with `advice`."""
    deadline, in_doubt = None, False
    while True:
        try:
            return call()
        except StoreError as error:
            in_doubt |= isinstance(error, InDoubt)
            deadline = deadline or time.monotonic() + OUTAGE_SECONDS
            if isinstance(error, Interrupted) and time.monotonic() < deadline:
                time.sleep(PAUSE_SECONDS)
            elif in_doubt:
                message = f"{error} The write may or may not have been made. {advice()}"
                raise StoreError(message.strip()) from None
            else:
                raise


def retried(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return retrying(lambda: function(*args, **kwargs))

    return wrapper
