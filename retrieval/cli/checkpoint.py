"""`memsift checkpoint`."""

import os
from hashlib import sha256
from pathlib import Path

import click

from rerank.checkpoint import MANIFEST, read_verified, shipped_folder, write_manifest
from rerank.recipe import Recipe
from rerank.settings import read_settings
from retrieval.cli import options
from retrieval.cli.output import print_json, say


@click.command("checkpoint")
@click.argument("folder", required=False, type=options.PATH)
@click.option("--write", is_flag=True, help="Write SHA256SUMS for a folder that you trust.")
@click.option("--sha256", "pin", metavar="DIGEST", help="What SHA256SUMS itself must hash to.")
@options.as_json
def checkpoint_command(folder: Path | None, write: bool, pin: str | None, as_json: bool) -> None:
    """Verify a reranker's FOLDER. Default: the one that the reranker would use."""
    if folder is None:
        if write:
            raise click.UsageError("--write needs a FOLDER.")
        settings = read_settings(os.environ)
        folder = Path(settings.model_path or shipped_folder()).expanduser()
        pin = pin or settings.sha256
    if write:
        write_manifest(folder)
    files = read_verified(folder, pin)
    Recipe.from_files(files)
    manifest = folder / MANIFEST
    digest = sha256(manifest.read_bytes()).hexdigest() if manifest.exists() else None
    if as_json:
        print_json({"folder": folder, "verified": sorted(files), "sha256": digest})
        return
    say(f"{folder}: verified {', '.join(sorted(files))}")
    if digest:
        click.echo(f"To pin it: TRANSFORMER_RERANK_SHA256={digest}")
