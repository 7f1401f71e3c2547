"""Keep locks and connections usable in the child of a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Protocol


class ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, *, in_child: bool) -> None: ...


_watched: list[weakref.ref[ForkAware]] = []
_forking: list[ForkAware] = []
_registry_lock = threading.RLock()


def watch(target: ForkAware) -> None:
    """Call the target's hooks around every fork, for as long as it lives."""
    with _registry_lock:
        _install_hooks()
        _watched[:] = [*(ref for ref in _watched if ref() is not None), weakref.ref(target)]


@cache
def _install_hooks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before,
            after_in_parent=lambda: _after(in_child=False),
            after_in_child=lambda: _after(in_child=True),
        )


def _before() -> None:
    _registry_lock.acquire()
    _forking[:] = [target for ref in _watched if (target := ref()) is not None]
    for target in _forking:
        target.before_fork()


def _after(*, in_child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(in_child=in_child)
    _registry_lock.release()


class ForkSafeLock:
    """A lock that is free in a child process, whichever thread held it in the parent."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        watch(self)

    # A `with` statement gets the lock's own methods, which are not written in Python. An interrupt
    # could stop a method of ours between taking the lock and returning, or before releasing it.
    @property
    def __enter__(self) -> Callable[[], object]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child and self._lock.locked():
            self._lock = threading.Lock()
