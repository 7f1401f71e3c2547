"""Run a search's inner loops in C, if _kernel.c could be compiled when memsift was installed.

Each loop is first written with NumPy, in the module that it belongs to, and marked `@compiled`.
That version defines what the loop does, and runs wherever the kernel does not.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def _load() -> ModuleType | None:
    try:
        return import_module("retrieval._kernel")
    except ImportError:
        # It was not built, or this processor lacks the instructions that it uses.
        return None


_kernel = _load()
IS_COMPILED = _kernel is not None
NUMPY_VERSIONS: dict[str, Callable[..., Any]] = {}
"""By name, for the tests that compare the kernel with them."""


def compiled(function: F) -> F:
    """The kernel's function of the same name, or else this one.

    The kernel takes its arguments by position, and only contiguous arrays of the stated types.
    """
    NUMPY_VERSIONS[function.__name__] = function
    return getattr(_kernel, function.__name__, function)
