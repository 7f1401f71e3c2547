"""Options that several commands share."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import click

from retrieval.api import MODES, OnError
from retrieval.coding.places import PERSONAL_SCOPE, project_scope, set_up_stores
from retrieval.core.memory import MEMORY_TYPES

F = TypeVar("F", bound=Callable[..., Any])


def _json_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON ({error}).") from None
    if not isinstance(parsed, dict):
        raise click.BadParameter('it must be a JSON object, such as {"key": "value"}.')
    return parsed


PATH = click.Path(path_type=Path)
_MAX_INPUT_MB = 64
_PROJECT = "memsift.project"


def _only_one(_: click.Context, option: click.Parameter, values: Sequence[Any]) -> Any:
    """Refuses an option that is repeated. click would silently keep only the last."""
    first, *others = values or [None]
    if any(other != first for other in others):
        raise click.UsageError(f"This command takes {option.opts[0]} only once.")
    return first


class _Scope(click.Option):
    """It can be repeated, but its default is one name, or else the current project's."""

    def __init__(self, names: Sequence[str], **settings: Any) -> None:
        super().__init__(names, show_default=True, **settings)
        self.default = "default"

    def get_default(self, ctx: click.Context, call: bool = True) -> Any:
        if not (project := ctx.meta.get(_PROJECT)):
            return (self.default,)
        return (project,) if self.callback is _only_one else (project, PERSONAL_SCOPE)


def _store_or_set_up(ctx: click.Context, option: click.Parameter, store: str | None) -> str | None:
    """With the store of `memsift setup`, the default scope is that of the project."""
    if store is not None or ctx.resilient_parsing:
        return store
    if not (stores := set_up_stores()):
        raise click.MissingParameter(ctx=ctx, param=option)
    ctx.meta[_PROJECT] = project_scope(".")
    return [*stores.values()][-1]


def current_project() -> str | None:
    """The project's scope, if the command names no store."""
    return click.get_current_context().meta.get(_PROJECT)


def read_input() -> str:
    if sys.stdin.isatty():
        raise click.UsageError("This reads standard input, so pipe a text or JSON to it.")
    data = sys.stdin.buffer.read((_MAX_INPUT_MB << 20) + 1)
    if len(data) > _MAX_INPUT_MB << 20:
        raise ValueError(f"The input has more than {_MAX_INPUT_MB} MB. Send the last few messages.")
    return data.decode("utf-8-sig", "replace").strip()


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


def take_filter(given: dict[str, Any]) -> dict[str, Any] | None:
    """Take the options of `filters` out of `given`, and join them into one `where`."""
    where, tags, pin = given.pop("where"), given.pop("tag"), given.pop("pin")
    clauses = [where, tags and {"tags": {"$all": tags}}, pin is not None and {"pinned": pin}]
    return {"$and": [one for one in clauses if one]} if any(clauses) else where


def budget(allowed: click.IntRange, default: int, help: str) -> Callable[[F], F]:
    return click.option("--budget", type=allowed, default=default, show_default=True, help=help)


def embedder_choice(name: str | None) -> str | Literal[False] | None:
    return False if name == "none" else name


store_variable = partial(click.option, "--store", envvar="MEMSIFT_STORE", show_envvar=True)
once = partial(click.option, multiple=True, callback=_only_one)
_json_option = partial(once, type=_json_object, metavar="JSON")
# It is eager, because the default scope depends on it.
_store_option = partial(store_variable, callback=_store_or_set_up, is_eager=True)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
scope = once("--scope", cls=_Scope, help="Whose memories.")
scopes = click.option(
    "--scope", cls=_Scope, multiple=True, help="Whose memories. Repeat it to read several."
)
store = _store_option(help="A file or a postgresql:// URL.")
store_or_server = _store_option(
    help="A file, a postgresql:// URL, or the http:// address of `memsift serve`."
)
embedder = click.option(
    "--embedder", help="A hub id, a folder, openai:MODEL, or 'none' for keywords only."
)
on_embedder_error = click.option(
    "--on-embedder-error",
    type=click.Choice(get_args(OnError)),
    default="raise",
    show_default=True,
    help="With 'keywords', a search goes on by keywords when the embedder fails.",
)
keep_secrets = click.option(
    "--keep-secrets",
    "mask_secrets",
    flag_value=False,
    default=True,
    help="Do not replace the credentials in chats' turns with [secret].",
)
yes = click.option("--yes", is_flag=True, help="Do not ask.")
timezone = click.option("--timezone", help="The IANA zone of naive times. A new store saves it.")
top_k = click.option("-k", "--k", type=int, default=10, show_default=True, help="How many results.")
seed = click.option("--seed", type=int, default=0, show_default=True, help="For splits and order.")
serving = _together(embedder, on_embedder_error, timezone, keep_secrets)
filters = _together(
    _json_option("--where", help='A filter, such as {"type": "semantic"}.'),
    click.option(
        "--tag", multiple=True, help="Only memories with this tag. Repeat it to ask for several."
    ),
    click.option("--pin/--no-pin", default=None, help="Only pinned memories, or only the others."),
)
deletion = _together(
    click.option("--exchange", is_flag=True, help="Also each turn's question or reply."),
    click.option("--keep-derived", is_flag=True, help="Keep the facts that were drawn from them."),
)
memory_fields = _together(
    click.option("--timestamp", metavar="TIME", help="When it happened, as in 2026-01-05T09:30."),
    click.option("--speaker"),
    click.option("--session", help="Its conversation or document."),
    click.option("--type", type=click.Choice(MEMORY_TYPES)),
    click.option("--importance", type=float, help="From 0 to 1."),
    _json_option("--metadata"),
    click.option("--expires-at", metavar="TIME"),
    once("--supersedes", metavar="ID", help="The memory that this one makes outdated."),
    click.option("--derived-from", metavar="ID", multiple=True),
    click.option("--tag", "tags", multiple=True, help="Repeat it to give several."),
    click.option("--pin/--no-pin", "pinned", default=None, help="A pin is in every context."),
)
searching = _together(
    store_or_server,
    scopes,
    click.option("--mode", type=click.Choice(MODES), default="memory", show_default=True),
    filters,
    click.option("--now", metavar="TIME", help="The clock for 'yesterday', recency and expiry."),
    click.option("--as-of", metavar="TIME", help="Search the memories as they stood then."),
    click.option("--timezone", help="An IANA zone, in place of the store's."),
    click.option("--min-relevance", type=float, help="Drop weaker hits; 0.3 drops the unrelated."),
    click.option("--exact", is_flag=True, help="Scan every vector even in a large scope."),
    click.option("--rerank/--no-rerank", default=None, help="Default: the environment decides."),
    embedder,
    on_embedder_error,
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
