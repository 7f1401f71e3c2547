"""Options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import click

from retrieval.api import MODES
from retrieval.memory import MEMORY_TYPES

F = TypeVar("F", bound=Callable[..., Any])


class _JsonObject(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError) as error:
            self.fail(f"it is not JSON ({error}).", param, ctx)
        if not isinstance(parsed, dict):
            self.fail('it must be a JSON object, such as {"key": "value"}.', param, ctx)
        return parsed


JSON_OBJECT = _JsonObject()
PATH = click.Path(path_type=Path)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def check_writable(path: Path, option: str) -> None:
    """Before long work, so that its result is not lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise click.UsageError(f"{option} cannot write {path}: give a file in an existing folder.")


def empty_scope(scope: str) -> str:
    return f"Scope {scope!r} holds no memories. `memsift stats` lists the scopes."


def embedder_choice(name: str | None) -> str | Literal[False] | None:
    return False if name == "none" else name


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
scope = click.option("--scope", default="default", show_default=True, help="Whose memories.")
store = click.option(
    "--store",
    envvar="MEMSIFT_STORE",
    show_envvar=True,
    required=True,
    help="A file or a postgresql:// URL.",
)
embedder = click.option("--embedder", help="A hub id or folder, or 'none' for keywords only.")
timezone = click.option("--timezone", help="The IANA zone of naive times. A new store saves it.")
top_k = click.option("-k", "--k", type=int, default=10, show_default=True, help="How many results.")
seed = click.option("--seed", type=int, default=0, show_default=True, help="For splits and order.")
where = click.option("--where", type=JSON_OBJECT, help='A filter, such as {"type": "semantic"}.')
memory_fields = _together(
    click.option("--timestamp", metavar="TIME", help="When it happened, as in 2026-01-05T09:30."),
    click.option("--speaker"),
    click.option("--session", help="Its conversation or document."),
    click.option("--type", type=click.Choice(MEMORY_TYPES)),
    click.option("--importance", type=float, help="From 0 to 1."),
    click.option("--metadata", type=JSON_OBJECT),
    click.option("--expires-at", metavar="TIME"),
    click.option("--supersedes", metavar="ID", help="The memory that this one makes outdated."),
    click.option("--derived-from", metavar="ID", multiple=True),
)
searching = _together(
    store,
    scope,
    top_k,
    click.option("--mode", type=click.Choice(MODES), default="memory", show_default=True),
    where,
    click.option("--now", metavar="TIME", help="The clock for 'yesterday', recency and expiry."),
    click.option("--as-of", metavar="TIME", help="Search the memories as they stood then."),
    click.option("--timezone", help="An IANA zone, in place of the store's."),
    click.option("--min-relevance", type=float, help="Drop weaker hits; 0.3 drops the unrelated."),
    click.option("--exact", is_flag=True, help="Scan every vector even in a large scope."),
    click.option("--rerank/--no-rerank", default=None, help="Default: the environment decides."),
    embedder,
    as_json,
)
labelled_data = _together(
    click.argument("data", nargs=-1, required=True, type=PATH),
    # No MEMSIFT_STORE here: it would change what DATA means.
    click.option("--store", help="Ask the questions in the file DATA of this store."),
    scope,
    click.option("--split", default="test", show_default=True, help="Which BEIR judgements."),
    click.option("--cache", type=PATH, help="A file that keeps vectors between runs."),
)
