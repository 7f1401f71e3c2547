"""Importing this fails plainly if a program's own `rerank` hides the package that we install."""

from importlib.machinery import PathFinder
from importlib.util import find_spec

_spec = find_spec("rerank")
_folders = list(_spec.submodule_search_locations or ()) if _spec else []
if _spec and not PathFinder.find_spec("rerank.onnx_scorer", _folders):
    raise ImportError(
        f"{_spec.origin or _folders[0]} hides memsift's own package `rerank`. Rename it."
    )
