"""Put memsift into an agent's settings files, or take it out, and keep all else."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, MutableMapping
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from retrieval.coding.agents import Agent
from retrieval.system.addresses import is_http
from retrieval.system.whole_files import written_whole

# With -P, a project's own folder named `retrieval` cannot hide ours.
_MEMSIFT = ["-P", "-m", "retrieval.cli"]
_OUR_HOOK = re.compile(r"retrieval\.cli hook |\bmemsift hook ")
_SERVER = "memsift"


class Edit(NamedTuple):
    path: Path
    text: str

    def write(self) -> Path | None:
        """Returns the copy of what was there before, if anything was."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        copy = None
        if self.path.exists():
            names = (Path(f"{self.path}.before-memsift{at or ''}") for at in count())
            shutil.copy2(self.path, copy := next(one for one in names if not one.exists()))
        with written_whole(self.path) as scratch:
            scratch.write_bytes(self.text.encode())
            if copy:
                shutil.copymode(copy, scratch)
        return copy


def edits(agent: Agent, store: str | None, *, with_mcp: bool) -> Iterator[Edit]:
    """For the files that must change. Without a `store`, all that is memsift's is removed."""
    for name in dict.fromkeys([agent.hooks_file, agent.mcp_file]):
        path = agent.path(name)
        try:
            text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
            is_toml = path.suffix == ".toml"
            settings = tomlkit.parse(text) if is_toml else json.loads(text.strip() or "{}")
            before = deepcopy(settings)
            if name == agent.hooks_file:
                _set_hooks(settings, agent, store)
            if name == agent.mcp_file:
                _set_server(settings, agent, store if with_mcp else None)
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{path} cannot be read as settings ({error}). Nothing was changed. "
                "Mend it, and remove any comments from JSON."
            ) from None
        if settings != before:
            as_json = "" if is_toml else json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
            yield Edit(path, tomlkit.dumps(settings) if is_toml else as_json)


def _set_hooks(settings: Any, agent: Agent, store: str | None) -> None:
    hooks = settings.get("hooks", {})
    for event in agent.events:
        entries = [*filter(None, map(_without_ours, hooks.get(event, [])))]
        if store:
            words = [sys.executable, *_MEMSIFT, "hook", agent.name, "--store", store]
            command = (subprocess.list2cmdline if os.name == "nt" else shlex.join)(words)
            hook = {"type": "command", "command": command, "timeout": agent.timeout}
            ours: Any = hook if agent.is_flat else {"hooks": [hook]}
            entries = hooks[event] if hooks.get(event, []).count(ours) == 1 else [*entries, ours]
        _put(hooks, event, entries)
    _put(settings, "hooks", hooks)
    if store and agent.is_flat:
        settings.setdefault("version", 1)


def _without_ours(entry: Any) -> Any:
    """A hook or a group of hooks. None if nothing is left of it."""
    if inner := entry.get("hooks"):
        kept = [*filter(None, map(_without_ours, inner))]
        return entry | {"hooks": kept} if kept else None
    return None if _OUR_HOOK.search(entry.get("command", "")) else entry


def _set_server(settings: Any, agent: Agent, store: str | None) -> None:
    servers = settings.get(agent.mcp_key, {})
    ours = {"command": sys.executable, "args": [*_MEMSIFT, "mcp", "--store", store, "--project"]}
    if store and agent.is_flat:
        # Cursor starts its servers in the home folder.
        ours["args"] = [*ours["args"], "${workspaceFolder}"]
    if store and is_http(store) and agent.mcp_file.endswith(".toml"):
        # Codex hands a server only the variables that are listed.
        ours["env_vars"] = ["MEMSIFT_TOKEN"]
    if store:
        servers[_SERVER] = {**servers.get(_SERVER, {}), **ours}
    elif "--project" in servers.get(_SERVER, {}).get("args", ()):
        del servers[_SERVER]
    _put(settings, agent.mcp_key, servers)


def _put(settings: MutableMapping[str, Any], key: str, value: Any) -> None:
    if not value:
        settings.pop(key, None)
    elif settings.get(key) is not value:
        settings[key] = value
