"""All that differs between coding agents. docs/coding-agents.md cites the sources."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Moment = Literal["start", "prompt", "end"]


class Agent(NamedTuple):
    name: str
    """Its sessions' names begin with this, as those of its imported transcripts do."""
    folder: str
    events: Mapping[str, Moment]
    hooks_file: str
    mcp_file: str
    transcripts: str = ""
    """A pattern within its folder. Without one, its turns are taken from the events."""
    variable: str = ""
    """It moves the folder to its value, or if `moves_home` into its value."""
    moves_home: bool = False
    mcp_key: str = "mcpServers"
    timeout: int = 30
    """30 seconds, in its own unit."""
    is_flat: bool = False
    """It has no groups of hooks in its settings, and no envelope around a hook's output."""
    advice: str = "Start it again."

    def path(self, name: str = "") -> Path:
        """A name that begins with "../" is beside the usual folder, but inside a moved one."""
        if (moved := os.environ.get(self.variable)) and not self.moves_home:
            return Path(moved, name.removeprefix("../"))
        return Path(os.path.normpath(Path(moved or Path.home(), self.folder, name)))


_ALL = (
    Agent(
        "claude-code",
        ".claude",
        # The last reply may reach the transcript only after Stop.
        {"SessionStart": "start", "UserPromptSubmit": "prompt", "Stop": "end", "SessionEnd": "end"},
        "settings.json",
        "../.claude.json",
        "projects/*/*.jsonl",
        "CLAUDE_CONFIG_DIR",
    ),
    Agent(
        "codex",
        ".codex",
        {"SessionStart": "start", "UserPromptSubmit": "prompt", "Stop": "end"},
        "hooks.json",
        "config.toml",
        "*sessions/**/rollout-*.jsonl*",
        "CODEX_HOME",
        mcp_key="mcp_servers",
        advice="Start it again, and type /hooks to trust the hooks. Until then they do not run.",
    ),
    Agent(
        "gemini",
        ".gemini",
        {"SessionStart": "start", "BeforeAgent": "prompt", "AfterAgent": "end"},
        "settings.json",
        "settings.json",
        "tmp/*/chats/session-*.json*",
        "GEMINI_CLI_HOME",
        moves_home=True,
        timeout=30_000,
    ),
    Agent(
        "cursor",
        ".cursor",
        {"sessionStart": "start", "beforeSubmitPrompt": "prompt", "afterAgentResponse": "end"},
        "hooks.json",
        "mcp.json",
        is_flat=True,
    ),
)
AGENTS = {one.name: one for one in _ALL}
