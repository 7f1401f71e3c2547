"""Importing this fails plainly if a program's own `rerank` hides the package that we install."""

from importlib.util import find_spec
from pathlib import Path

_spec = find_spec("rerank")
_folders = list(_spec.submodule_search_locations or ()) if _spec else []
if _spec and not any(Path(folder, "onnx_scorer.py").is_file() for folder in _folders):
    raise ImportError(
        f"{_spec.origin or _folders[0]} hides memsift's own package `rerank`. Rename it."
    )
