"""Conversations as each coding agent tells its hooks of them, and as it writes them down."""

import json
import shlex
import uuid
from datetime import UTC, datetime, timedelta

from support import write_lines

SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
}
EVENTS = {
    "claude-code": ("SessionStart", "UserPromptSubmit", "Stop"),
    "codex": ("SessionStart", "UserPromptSubmit", "Stop"),
    "gemini": ("SessionStart", "BeforeAgent", "AfterAgent"),
    "cursor": ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse"),
}
NARRATION = "Let me look at the migrations folder first."


def repository(folder):
    (folder / ".git").mkdir(parents=True)
    return folder


def registered(home, agent, event):
    """The command that the agent's settings give for an event."""
    entry = json.loads((home / SETTINGS[agent]).read_text())["hooks"][event][-1]
    return entry.get("hooks", [entry])[0]["command"]


class Conversation:
    """Without `piped`, it is only written down, as before memsift was set up."""

    def __init__(self, agent, home, folder, piped=None, days_ago=0):
        self.agent, self.home, self.folder, self.piped = agent, home, folder, piped
        self.id, self.lines = str(uuid.uuid4()), []
        self.time = datetime.now(UTC) - timedelta(days=days_ago, hours=1)
        self.path = (
            home
            / {
                "claude-code": f".claude/projects/-{folder.name}/{self.id}.jsonl",
                "codex": f".codex/sessions/2026/03/02/rollout-2026-03-02T09-00-00-{self.id}.jsonl",
                "gemini": f".gemini/tmp/{folder.name}/chats/session-{self.id[:8]}.jsonl",
                "cursor": "nowhere",
            }[agent]
        )

    def start(self, source="startup"):
        return self.event(0, source=source)

    def turn(self, prompt, reply="Done."):
        """Returns what the model was given beside the prompt."""
        given = self.event(1, prompt=prompt)
        if self.agent != "cursor":
            write = getattr(self, f"_{self.agent.replace('-', '_')}")
            write_lines(self.path, lines := self.lines + write(prompt, given, reply))
            self.lines = lines
        self.event(2, **{"text": reply} if self.agent == "cursor" else {})
        return given

    def payload(self, moment, **fields):
        fields["hook_event_name"] = EVENTS[self.agent][moment]
        if self.agent == "cursor":
            return fields | {"conversation_id": self.id, "workspace_roots": [str(self.folder)]}
        place = {"cwd": str(self.folder), "transcript_path": str(self.path)}
        return fields | place | {"session_id": self.id}

    def event(self, moment, **fields):
        if not self.piped:
            return ""
        words = shlex.split(registered(self.home, self.agent, EVENTS[self.agent][moment]))
        printed = self.piped(self.payload(moment, **fields), *words[words.index("hook") :]).out
        if not printed or self.agent == "cursor":
            return printed and json.loads(printed)["additional_context"]
        output = json.loads(printed)["hookSpecificOutput"]
        assert output["hookEventName"] == EVENTS[self.agent][moment]
        return output["additionalContext"]

    def _stamped(self, **fields):
        self.time += timedelta(seconds=5)
        return fields | {"timestamp": self.time.isoformat()}

    def _claude_code(self, prompt, given, reply):
        def line(kind, content):
            own = {"sessionId": self.id, "uuid": str(uuid.uuid4()), "cwd": str(self.folder)}
            return self._stamped(type=kind, message={"role": kind, "content": content}, **own)

        hook = {"type": "hook_additional_context", "content": [given]}
        return [
            line("user", prompt),
            self._stamped(type="attachment", attachment=hook, sessionId=self.id, parentUuid="1"),
            line("assistant", [{"type": "text", "text": NARRATION}]),
            line("assistant", [{"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}]),
            line("user", [{"type": "tool_result", "content": "0001_initial.py"}]),
            line("assistant", [{"type": "text", "text": reply}]),
        ]

    def _codex(self, prompt, given, reply):
        def line(role, text):
            kind = "output_text" if role == "assistant" else "input_text"
            said = {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}
            return self._stamped(type="response_item", payload=said)

        about = {"id": self.id, "cwd": str(self.folder), "source": "cli"}
        return [
            *[self._stamped(type="session_meta", payload=about)] * (not self.lines),
            line("user", prompt),
            line("developer", given),
            line("assistant", NARRATION),
            self._stamped(type="response_item", payload={"type": "function_call", "name": "shell"}),
            line("assistant", reply),
        ]

    def _gemini(self, prompt, given, reply):
        def line(kind, content):
            return self._stamped(id=str(uuid.uuid4()), type=kind, content=content)

        self.path.parent.mkdir(parents=True, exist_ok=True)
        (self.path.parents[1] / ".project_root").write_text(str(self.folder))
        return [
            *[{"sessionId": self.id, "projectHash": "9f2c", "kind": "main"}] * (not self.lines),
            line("user", [{"text": prompt}, {"text": f"<hook_context>{given}</hook_context>"}]),
            narration := line("gemini", NARRATION),
            {"$set": {"lastUpdated": self.time.isoformat()}},
            narration | {"toolCalls": [{"name": "list_directory"}]},
            line("gemini", reply),
        ]
