"""Each kind of request has threads of its own, so that one kind cannot make another wait."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

from retrieval.errors import StoreError

T = TypeVar("T")

WAIT_SECONDS = 60.0
_THREADS_A_SCOPE = 8


class Lane:
    def __init__(self, threads: int) -> None:
        self._free = asyncio.Semaphore(threads)
        self._free_for: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
        # The semaphores set the limit, because a wait for them can be given a deadline.
        self._unlimited = CapacityLimiter(math.inf)

    async def run(self, work: Callable[[], T], scopes: object = None) -> T:
        """Calls that name the same `scopes` share a few threads, and leave the rest to others."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    if scopes is not None:
                        own = self._free_for.setdefault(scopes, asyncio.Semaphore(_THREADS_A_SCOPE))
                        await held.enter_async_context(own)
                    await held.enter_async_context(self._free)
            except TimeoutError:
                raise StoreError(
                    f"The server stayed busy for {WAIT_SECONDS:g} s. Nothing was changed."
                ) from None
            return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._unlimited)
