"""Which scope a folder's memories are in, and which store the agents are set up with."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from retrieval.coding.agents import AGENTS

PERSONAL_SCOPE = "me"
"""It is read in every project."""


def project_scope(folder: str | Path) -> str:
    """The project's name, and a hash of its path, since two projects may share a name."""
    root = _project_root(Path(folder).resolve())
    name = re.sub(r"[^\w.]+", "-", root.name)[:60].strip("-") or "project"
    return f"{name}-{sha256(os.fsencode(root)).hexdigest()[:8]}"


def _project_root(folder: Path) -> Path:
    for one in (folder, *folder.parents):
        # A repository of dotfiles does not make one project of everything in the home folder.
        if one != folder and one == Path.home().resolve():
            break
        if (git := one / ".git").exists():
            with suppress(OSError):
                # A worktree's file leads to the folder that all of a repository's worktrees share.
                own = one / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
                common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
                return common.parent if common.name == ".git" else common
            return one
    return folder


def data_file(name: str) -> Path:
    from platformdirs import user_data_path

    return user_data_path("memsift", False) / name


def set_up_stores() -> dict[str, str]:
    """By agent. The one that was set up last comes last."""
    files = [file for name in AGENTS if (file := data_file(f"{name}.store")).is_file()]
    files.sort(key=lambda file: file.stat().st_mtime_ns)
    return {file.stem: file.read_text("utf-8") for file in files}
