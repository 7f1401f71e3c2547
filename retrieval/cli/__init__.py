"""The `memsift` command."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from rerank.checkpoint import CheckpointError
from retrieval.cli.output import printable
from retrieval.core.validation import suggest
from retrieval.errors import RetrievalError
from retrieval.system.addresses import without_passwords

# In the order of --help, each with its module, which is imported only when the command is run.
_GROUPS = [
    ("coding", "setup hook"),
    ("memories", "add"),
    ("search", "search explain context list"),
    ("memories", "update delete forget erase purge"),
    ("import_export", "import export"),
    ("admin", "stats verify backup copy compact reembed upgrade"),
    ("servers", "serve mcp"),
    ("demo", "demo"),
    ("evaluation", "eval"),
    *((name, name) for name in ("tune", "train", "checkpoint", "doctor")),
]
_COMMANDS = {name: module for module, names in _GROUPS for name in names.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(f"No such command {cmd_name!r}. {suggest(cmd_name, _COMMANDS)}")
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="memsift")
def memsift() -> None:
    """Find the right memory for an AI agent: locally, on a CPU, with no LLM."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. A user's mistake is one line on stderr."""
    logging.basicConfig(format="memsift: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a character gets its code, not an error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return memsift.main(arguments, "memsift", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        is_hook = (sys.argv[1:] if arguments is None else arguments)[:1] in (["hook"], ["context"])
        # A coding agent takes the status 2 as an order to block the prompt.
        return _fail(error.format_message(), 1 if is_hook else error.exit_code)
    except click.Abort:
        return _fail("interrupted.", 130)
    except BrokenPipeError:
        # The reader (`| head`) has gone; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except (RetrievalError, CheckpointError, ValueError, TypeError, ImportError) as error:
        return _fail(str(error), 1)


def _fail(message: str, status: int) -> int:
    click.echo(f"memsift: {printable(without_passwords(message))}", err=True)
    return status
