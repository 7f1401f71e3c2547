"""`memsift setup` and `hook`."""

import json
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from retrieval.cli import options
from retrieval.cli.output import counted, note, printable, say
from retrieval.cli.stores import open_memories
from retrieval.coding.agents import AGENTS
from retrieval.coding.hook import answer
from retrieval.coding.places import data_file, set_up_stores
from retrieval.system.addresses import is_path, without_passwords
from retrieval.system.libraries import first_line, has_extra
from retrieval.system.whole_files import written_whole

if TYPE_CHECKING:
    from retrieval.agent import MemoryApi

_agent = click.argument("name", metavar="AGENT", type=click.Choice(AGENTS))


@click.command("hook")
@_agent
@options.store_or_server
# Claude Code shows only a preview of more than 10,000 characters.
@options.budget(click.IntRange(0, 9000), 3000, "The most characters of memories for one prompt.")
def hook_command(name: str, store: str, budget: int) -> None:
    """Answer one of AGENT's events, read from standard input. `memsift setup` registers this."""
    try:
        if not isinstance(event := json.loads(options.read_input()), dict):
            raise ValueError("An event must be a JSON object.")
        opened = partial(open_memories, store)
        click.echo(answer(AGENTS[name], event, opened, budget), nl=False)
    except Exception as error:
        reason = without_passwords(first_line(error))
        with suppress(OSError):
            _keep(f"{name}.error", f"{datetime.now():%Y-%m-%d %H:%M} {printable(reason)}")
        raise click.ClickException(f"The hook failed, and the agent goes on. {reason}") from None


@click.command("setup")
@_agent
@click.option(
    "--store",
    envvar="MEMSIFT_STORE",
    help="A file, a postgresql:// URL or a server. Default: a file in your data folder.",
)
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--remove", is_flag=True, help="Take memsift out of its settings. Memories stay.")
def setup_command(name: str, store: str | None, dry_run: bool, remove: bool) -> None:
    """Give AGENT a memory: register its hooks and the MCP server, and import its transcripts.

    AGENT is claude-code, codex, gemini or cursor.
    """
    from retrieval.coding.settings import edits

    agent, known = AGENTS[name], set_up_stores()
    store = store or known.get(name) or [str(data_file("memory.db")), *known.values()][-1]
    store = str(Path(store).expanduser().absolute()) if is_path(store) else store
    shown, has_mcp = without_passwords(store), has_extra("mcp")
    planned = list(edits(agent, None if remove else store, with_mcp=has_mcp))
    transcripts = sorted(agent.path().glob(agent.transcripts)) if agent.transcripts else []
    if dry_run:
        for edit in planned:
            say(f"Would change {edit.path}.")
        reading = f"import {counted(len(transcripts), 'transcript', 'transcripts')} into"
        say(f"Would {'keep' if remove else reading} {shown}. Nothing was changed.")
        return
    if not remove:
        # A store that cannot be opened must not get into the settings.
        data_file("").mkdir(0o700, parents=True, exist_ok=True)
        open_memories(store, rerank=False).close()
    for edit in planned:
        copy = edit.write()
        say(f"Changed {edit.path}, and kept a copy as {copy}." if copy else f"Made {edit.path}.")
    data_file(f"{name}.error").unlink(missing_ok=True)
    if remove:
        data_file(f"{name}.store").unlink(missing_ok=True)
        say(f"memsift is not in the settings of {name} now. Any memories stay in {shown}.")
        return
    _keep(f"{name}.store", store)
    with open_memories(store, rerank=False) as api:
        _import(api, transcripts)
    if not has_mcp:
        say("For the MCP server too, install the `mcp` extra and run this again.")
    say(f"{name} remembers in {shown}. {agent.advice}")
    say(f"To undo this: memsift setup {name} --remove")


def _import(api: "MemoryApi", transcripts: list[Path]) -> None:
    from tqdm import tqdm

    from retrieval.coding.transcripts import is_fork, store_transcript

    found = []
    transcripts.sort(key=is_fork)
    for path in tqdm(transcripts, "importing", unit=" transcripts", disable=None, leave=False):
        try:
            found.append(store_transcript(api, path))
        except ValueError as error:
            note(f"Skipped all or the rest of {path}: {error}")
    if stored := list(filter(None, found)):
        turns = counted(sum(count for _, count in stored), "new turn", "new turns")
        say(f"Imported {turns} of {counted(len(dict(stored)), 'project', 'projects')}.")
    if unused := found.count(None):
        say(f"Left out {unused:,} of the transcripts, for having no turns or no known project.")


def _keep(name: str, text: str) -> None:
    data_file("").mkdir(0o700, parents=True, exist_ok=True)
    with written_whole(data_file(name)) as scratch:
        scratch.write_text(text, "utf-8")
