"""memsift finds the right memory for an AI agent: locally, on a CPU, with no LLM.

This folder is installed as the package `memsift`. It has the same names as `retrieval`.
"""


def _check_not_hidden() -> None:
    """`retrieval` cannot make this check itself: when it is hidden, none of its code runs."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    spec = find_spec("retrieval")
    folders = list(spec.submodule_search_locations or ()) if spec else []
    if spec and not PathFinder.find_spec("retrieval.shadows", folders):
        raise ImportError(
            f"{spec.origin or folders[0]} hides memsift's own package `retrieval`. Rename it."
        )


_check_not_hidden()

from retrieval import *  # noqa: E402, F403
from retrieval import __all__ as __all__  # noqa: E402
