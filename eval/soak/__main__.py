"""Run the agent's loop in several processes under faults, and check the store against a model.

python -m retrieval.eval.soak [--kills 200] [--store URL --restart-command COMMAND]

The seed fixes the random choices, but not where a fault lands or how the processes interleave.
"""

import subprocess
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from retrieval.eval.soak.run import Soak

from retrieval.errors import StoreError


def _summary(tally: Counter[str], *, is_file: bool) -> str:
    lines = [
        "{kills:,} writers were killed, {killed:,} of them before their write had returned.",
        "{acknowledged:,} writes were acknowledged, {interrupted:,} interrupted, and {invalid:,} "
        "refused as invalid.",
        "Of the changes left in doubt, {whole:,} were made whole and {absent:,} not at all.",
    ]
    if is_file:
        lines += [
            "A full disk refused {refused:,} writes. {warned:,} warned that old text remained.",
            "The files were scanned {scans:,} times, for {traces:,} traces of erased data in all.",
            "Nothing was lost, doubled, revived or left on disk.",
        ]
    else:
        lines += [
            "The server was restarted {restarts:,} times. {in doubt:,} commits got no answer.",
            "Nothing was lost, doubled or revived.",
        ]
    return "\n".join(lines).format_map(tally)


@click.command()
@click.option("--kills", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--store", help="A new file, or an empty database's URL.  [default: a temporary file]"
)
@click.option("--restart-command", help="A shell command that restarts the database's server.")
@click.option("--restarts", type=click.IntRange(1), help="How often to run it.  [default: 20]")
def main(
    kills: int, seed: int, store: str | None, restart_command: str | None, restarts: int | None
) -> None:
    """Three writers at a time run the agent's loop, with kills, interrupts and a full disk."""
    is_file = "://" not in (store or "")
    if (restart_command or restarts) and (is_file or not restart_command):
        raise click.UsageError("Restarts need both a URL as --store and a --restart-command.")
    restart = None
    if restart_command:
        restart = partial(subprocess.run, restart_command, shell=True, check=True)
    with TemporaryDirectory() as folder:
        run = Soak(store or Path(folder, "soak.db"), seed, restart=restart)
        try:
            problems = run.run(kills, (restarts or 20) if restart else 0)
        except (ValueError, StoreError, subprocess.CalledProcessError) as error:
            raise click.ClickException(str(error)) from error
    if problems:
        raise click.ClickException("\n".join(problems[:20]))
    click.echo(_summary(run.tally, is_file=is_file))


if __name__ == "__main__":
    main()
