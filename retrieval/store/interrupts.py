"""Context managers that let go of what they hold, wherever Ctrl-C lands.

A KeyboardInterrupt can arrive just as a context manager's `__exit__` begins. Its clean-up then
does not run until the traceback is dropped, which in a notebook or a shell may be never.
"""

import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


def guarded(
    function: Callable[P, Generator[T, None, None]],
) -> Callable[P, AbstractContextManager[T]]:
    """As `contextmanager`, but the generator is closed however its `with` statement ends."""

    @wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[T]:
        return cast(AbstractContextManager[T], _Guard(function(*args, **kwargs)))

    return start


_managed = contextmanager(lambda generator: generator)


class _WatchedExit:
    """Gives each `with` statement an `__exit__` that nothing else refers to.

    Python frees that object as the statement ends, even if it was never called or was cut short.
    """

    def __get__(self, guard: "_Guard | None", _: type) -> Callable[..., bool | None]:
        if guard is None:
            return _Guard.leave
        leave, generator = partial(_Guard.leave, guard), guard.generator
        guard.watch = weakref.ref(leave, lambda _: generator.close())
        return leave


class _Guard:
    __slots__ = "generator", "watch"

    def __init__(self, generator: Generator[Any, None, None]) -> None:
        self.generator = generator
        self.watch: object = None

    def __enter__(self) -> Any:
        return next(self.generator)

    def leave(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        is_handled = None
        if kind is not None:
            is_handled = _managed(self.generator).__exit__(kind, error, traceback)
        else:
            # A search passes several guards, so the usual way out is kept short.
            for _ in self.generator:
                raise RuntimeError("A guarded generator may yield only once.")
        # An interrupt inside a weak reference's callback is swallowed, so it runs only if needed.
        self.watch = None
        return is_handled

    __exit__ = _WatchedExit()
