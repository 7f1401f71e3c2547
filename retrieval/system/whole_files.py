"""Write a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """Gives a private, empty file beside `target`, which replaces it if the block succeeds."""
    target = target.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ValueError(f"Cannot write {target}: give a file's name in an existing folder.")
    descriptor, name = tempfile.mkstemp(".part", f".{target.name[:100]}.", target.parent)
    try:
        try:
            yield Path(name)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
