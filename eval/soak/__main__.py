"""Run the agent's loop in several processes under faults, and check the store against a model."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from retrieval.eval.soak.run import Soak

from retrieval.errors import StoreError

_SUMMARY = """{kills:,} writers were killed, {killed:,} of them before their write had returned.
{acknowledged:,} writes were acknowledged, {interrupted:,} interrupted, and {invalid:,} invalid.
In doubt, {whole:,} changes were made whole, {absent:,} not at all, and {partial:,} imports in part.
"""
_OF_FILE = """A full disk refused {refused:,} writes. {warned:,} warned that old text remained.
The files were scanned {scans:,} times, for {traces:,} traces of erased data in all.
Nothing was lost, doubled, revived or left on disk."""
_OF_SERVER = """The server was restarted {restarts:,} times. {in doubt:,} commits got no answer.
Nothing was lost, doubled or revived."""


@click.command()
@click.option("--kills", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", default=0, help="It fixes the choices, but not where the faults land.")
@click.option("--store", default="", help="A new file, or an empty database's URL.")
@click.option("--restart-command", "command", default="", help="Restarts the database's server.")
@click.option("--restarts", type=click.IntRange(1), help="How often to run it.  [default: 20]")
def main(kills: int, seed: int, store: str, command: str, restarts: int | None) -> None:
    """Three writers at a time run the agent's loop, with kills, interrupts and a full disk."""
    if (command or restarts) and not (command and "://" in store):
        raise click.UsageError("Restarts need both a URL as --store and a --restart-command.")
    restart = partial(subprocess.run, command, shell=True, check=True)
    with TemporaryDirectory() as folder:
        run = Soak(store or Path(folder, "soak.db"), seed, restart=restart)
        try:
            problems = run.run(kills, (restarts or 20) if command else 0)
        except (ValueError, StoreError, subprocess.CalledProcessError) as error:
            problems = [str(error)]
    if problems:
        raise click.ClickException("\n".join(problems[:20]))
    click.echo((_SUMMARY + (_OF_FILE if run.file else _OF_SERVER)).format_map(run.tally))


if __name__ == "__main__":
    main()
