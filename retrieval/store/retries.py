"""Decorators for calls that open transactions, which an outage or Ctrl-C may cut short."""

import time
import traceback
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


def interruptible(function: Callable[P, T]) -> Callable[P, T]:
    """The call leaves no transaction open and no lock held, wherever Ctrl-C lands.

    If that is inside `__enter__` or `__exit__`, a context manager cleans up only once it is freed.
    The traceback refers to it, and a notebook or a shell may keep that for ever.
    """

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            for frame, _ in traceback.walk_tb(error.__traceback__):
                if frame.f_code.co_name in ("__enter__", "__exit__"):
                    frame.clear()
            raise

    return wrapper


def retried(function: Callable[P, T]) -> Callable[P, T]:
    """The call is `interruptible`, and runs again if it loses its connection to a server."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = None
        while True:
            try:
                return function(*args, **kwargs)
            except Interrupted:
                deadline = deadline or time.monotonic() + OUTAGE_SECONDS
                if time.monotonic() >= deadline:
                    raise
            time.sleep(PAUSE_SECONDS)

    return interruptible(wrapper)
