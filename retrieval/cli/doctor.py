"""`memsift doctor`."""

import os
import platform
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import distributions

import click

from rerank.checkpoint import CheckpointError, read_verified, shipped_folder
from rerank.settings import SWITCH, VARIABLES, is_switched_on, read_settings
from retrieval.admin.stats import stats
from retrieval.admin.upgrade import why_due
from retrieval.cli import options
from retrieval.cli.output import print_json, say
from retrieval.coding.agents import AGENTS
from retrieval.coding.places import data_file, project_scope, set_up_stores
from retrieval.coding.settings import edits
from retrieval.embed import hub
from retrieval.embed.backends import default_folder, load_embedder
from retrieval.embed.base import DEFAULT_MODEL, STOCK_MODEL
from retrieval.embed.local import LocalModel
from retrieval.embed.names import canonical_name
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError, RetrievalError
from retrieval.store.sqlite.database import SQLITE_VERSION
from retrieval.system.addresses import without_passwords
from retrieval.system.libraries import has_extra

_PACKAGES = "memsift faiss-cpu numpy onnxruntime tokenizers torch transformers openai psycopg"
Facts = dict[str, object]


@click.command("doctor")
@options.store_variable(help="Also check this store.")
@click.option("--embedder", default=DEFAULT_MODEL, help="Check this model, not the default.")
@click.option("--fetch", is_flag=True, help="Download the embedder now, for use offline later.")
@options.as_json
def doctor_command(store: str | None, embedder: str, fetch: bool, as_json: bool) -> int:
    """Show the models, paths and effective flags. Exits with 1 if something is broken."""
    checks: dict[str, Callable[[Facts], None]] = {
        "versions": _versions,
        "embedder": lambda facts: _embedder(facts, canonical_name(embedder), fetch),
        "reranker": _reranker,
        "agents": _agents,
    }
    if store:
        checks["store"] = lambda facts: _store(facts, store)
    report: dict[str, Facts] = {name: {} for name in checks}
    for name, check in checks.items():
        try:
            check(report[name])
        except (RetrievalError, CheckpointError, ValueError) as error:
            report[name]["problem"] = str(error)
    if as_json:
        print_json(report)
    else:
        for name, facts in report.items():
            click.secho(name, bold=True)
            for key, value in facts.items():
                say(f"  {key}: {'unset' if value is None else value}")
    return int(any("problem" in facts for facts in report.values()))


def _versions(facts: Facts) -> None:
    facts |= {"python": platform.python_version(), "sqlite": SQLITE_VERSION}
    for package in _PACKAGES.split():
        facts[package] = next((one.version for one in distributions(name=package)), "not installed")


def _embedder(facts: Facts, name: str, fetch: bool) -> None:
    facts["model"] = name
    if name == DEFAULT_MODEL:
        facts["folder"] = default_folder()
    elif name == STOCK_MODEL:
        facts |= {"revision": hub.REVISION, "folder": hub.stock_model_folder()}
        if not (fetch or hub.is_downloaded()):
            facts["state"] = f"not downloaded; first use or `{hub.FETCH_STOCK}` fetches it"
            return
    try:
        model = load_embedder(name)
    except EmbedderError:
        if not (fetch and name == STOCK_MODEL and hub.is_downloaded()):
            raise
        hub.fetch_stock_model(again=True)
        model = load_embedder(name)
    if isinstance(model, LocalModel) and "folder" not in facts:
        layout = model.layout
        facts |= {"runtime": model.runtime, "pooling": "+".join(layout.pooling) or "not stated"}
        facts["prefixes"] = f"query {layout.query_prefix!r}, document {layout.document_prefix!r}"
    facts |= {"dimensions": len(model.embed_query("ready")), "state": "ready"}


def _reranker(facts: Facts) -> None:
    is_on = is_switched_on(os.environ)
    facts[SWITCH] = "on" if is_on else "off"
    settings = read_settings(os.environ if is_on else {})
    facts |= {VARIABLES[name]: value for name, value in asdict(settings).items()}
    facts[VARIABLES["model_path"]] = settings.model_path or shipped_folder()
    files = read_verified(settings.model_path, settings.sha256)
    facts["checkpoint"] = f"{len(files)} files verified"


def _agents(facts: Facts) -> None:
    stores = set_up_stores()
    facts |= dict.fromkeys(AGENTS, "not set up") | {"scope of this folder": project_scope(".")}
    for name, store in stores.items():
        facts[name] = f"set up with {without_passwords(store)}"
        if any(edits(AGENTS[name], store, with_mcp=has_extra("mcp"))):
            facts[name] = f"{facts[name]}, but its settings differ from what `memsift setup` writes"
        if (error := data_file(f"{name}.error")).exists():
            facts[f"last error of {name}"] = error.read_text("utf-8")


def _store(facts: Facts, store: str) -> None:
    with OpenStore(store, read_only=True) as opened:
        facts |= {name: value for name, value in stats(opened).items() if name != "scopes"}
        if reason := why_due(opened):
            facts["upgrade"] = f"due, because {reason}; run `memsift upgrade`"
    if facts["embedder"] == STOCK_MODEL:
        facts["reembed"] = (
            f"{DEFAULT_MODEL} finds the right memory for about 10 more turns in 100 of a chat, "
            f"and gives better prompts; run `memsift reembed --embedder {DEFAULT_MODEL}`"
        )
