"""A route for each call of the Retriever. Scopes and ids are in the body, so any name is safe."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from inspect import getdoc
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response, Security
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from retrieval.context.builder import build_context
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation
from retrieval.errors import UnknownMemoryError
from retrieval.formats.exporter import spooled
from retrieval.query.messages import read_conversation
from retrieval.rank.classic import ClassicBlend
from retrieval.retriever import Retriever
from retrieval.serve import bodies, inspection
from retrieval.serve.answers import Lines, as_json
from retrieval.serve.lanes import Lane
from retrieval.serve.metrics import Metrics

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Refusal, "description": description}
    for status, description in {
        400: "The body is not JSON",
        401: "No valid token",
        403: "Not allowed",
        404: "No such memory",
        413: "The body is too large",
        415: "The body is not marked as JSON",
        422: "A bad argument",
        503: "The store or the embedder failed, or the server is too busy",
    }.items()
}
_PLAIN: dict[str, tuple[type, type]] = {
    "new_turns": (bodies.Transcript, bodies.Memories),
    "update": (bodies.Update, Memory),
    "delete": (bodies.Delete, bodies.Counted),
    "delete_where": (bodies.DeleteWhere, bodies.Counted),
    "erase": (bodies.Erase, bodies.Counted),
    "visible": (bodies.ByIds, bodies.Memories),
    "history": (bodies.ById, bodies.Memories),
    "exchanges": (bodies.ByIds, bodies.Memories),
    "pins": (bodies.View, bodies.Memories),
    "neighbours": (bodies.Beside, bodies.Neighbours),
    "count": (bodies.Count, bodies.Counted),
    "explain": (bodies.Explain, Explanation),
    "related": (bodies.Related, bodies.Found),
    "clusters": (bodies.Clusters, bodies.Groups),
}
"""The calls that take a body's fields as they are, each with its body and its answer."""
_INSPECTING: dict[str, tuple[type, Callable[..., object]]] = {
    "inspect_context": (bodies.Context, inspection.context),
    "inspect_search": (bodies.Search, inspection.search),
    "inspect_list": (inspection.Listing, inspection.list_newest),
    "inspect_history": (bodies.ById, inspection.history),
}
_WRITING = {"update", "delete", "delete_where", "erase"}
_THREADS = 40
_HITS_A_BATCH = 100
_Call = Callable[[Any], object]


def build_routes(retriever: Retriever, metrics: Metrics) -> APIRouter:
    # The guard checks tokens. This only tells OpenAPI of them.
    bearer = Security(HTTPBearer(auto_error=False))
    router = APIRouter(prefix="/v1", responses=_REFUSALS, dependencies=[bearer])
    reading, writing = Lane(_THREADS), Lane(_THREADS)

    def is_read_only(request: Request) -> bool:
        return bool(retriever.read_only or request.state.grant.read_only)

    def post(name: str, call: _Call, takes: type, answer: type | None, writes: bool) -> None:
        """Every route with a scope goes through here, so that none can forget to check it.

        One without an `answer` is for the inspector or our client alone, so OpenAPI omits it.
        """
        respond: Callable[[Any], Response] = Lines if answer is Lines else as_json

        async def endpoint(body: Any, request: Request) -> Response:
            scopes, grant = body.scopes(), request.state.grant
            request.state.scopes = [one[:512] for one in scopes]
            if denied := [one[:512] for one in scopes if not grant.allows(one)]:
                raise HTTPException(403, f"This token is not for the scope {denied[0]!r}.")
            if not writes:
                return await reading.run(lambda: respond(call(body)))
            if is_read_only(request):
                which = "server" if retriever.read_only else "token"
                raise HTTPException(403, f"This {which} is read-only.")
            return await writing.run(lambda: respond(call(body)), scopes)

        endpoint.__annotations__["body"] = takes
        router.post(
            f"/{name}",
            name=name,
            operation_id=name,
            description=call.__doc__,
            response_model=None if answer is Lines else answer,
            response_class=Lines if answer is Lines else JSONResponse,
            include_in_schema=answer is not None,
        )(endpoint)

    def route(answer: type | None, *, writes: bool = False) -> Callable[[_Call], None]:
        return lambda call: post(call.__name__, call, call.__annotations__["body"], answer, writes)

    def pass_on(name: str, takes: type, answer: type) -> None:
        keys = list(getattr(answer, "model_fields", ()))

        def call(body: Any) -> object:
            result = getattr(retriever, name)(**body.given())
            return {keys[0]: result} if len(keys) == 1 else result

        call.__doc__ = getdoc(getattr(retriever, name))
        post(name, call, takes, answer, writes=name in _WRITING)

    for name, (takes, answer) in _PLAIN.items():
        pass_on(name, takes, answer)
    for name, (takes, show) in _INSPECTING.items():
        post(name, partial(show, retriever), takes, None, writes=False)

    @router.get("/scopes", operation_id="scopes", response_model=bodies.Scopes)
    async def scopes(request: Request, prefix: str = "") -> Response:
        """The scopes that hold a memory, among those that the token is for."""
        found = await reading.run(lambda: retriever.scopes(prefix=prefix))
        return as_json({"scopes": [*filter(request.state.grant.allows, found)]})

    @router.get("/settings", operation_id="settings", response_model=bodies.Settings)
    async def settings(request: Request) -> Response:
        """The zone of naive times, whether writes are refused, and whether secrets are masked."""
        flags = {"read_only": is_read_only(request), "mask_secrets": retriever.mask_secrets}
        return as_json({"timezone": retriever.timezone.key, **flags})

    @route(bodies.Ids, writes=True)
    def add(body: bodies.Add) -> object:
        """Store memories, all or none. An omitted timestamp is now; an existing id is replaced.

        Memories may name their own scopes, unless the body names one.
        """
        named = body.scope if "scope" in body.model_fields_set else None
        return {"ids": retriever.add_many(body.placed(), scope=named)}

    @route(bodies.Remembered, writes=True)
    def remember(body: bodies.Remember) -> object:
        """Store a memory unless it is there already, and show what it may repeat or replace."""
        return retriever.remember(**body.given())._asdict()

    @route(bodies.Ids, writes=True)
    def observe(body: bodies.Observe) -> object:
        """Store the turns of a conversation that are new, and any facts drawn from them."""
        facts = [one if isinstance(one, str) else one.given() for one in body.facts]
        given: dict[str, Any] = body.given() | {"facts": facts}
        return {"ids": retriever.observe(**given)}

    @route(bodies.Status, writes=True)
    def record_access(body: bodies.ByIds) -> object:
        """Count these memories as used once more."""
        retriever.record_access(**body.given())
        return {"detail": "recorded"}

    @route(Memory)
    def get(body: bodies.ById) -> object:
        """One memory, even if it is superseded or expired."""
        if (memory := retriever.get(**body.given())) is None:
            raise UnknownMemoryError(body.id, body.scope)
        return memory

    @route(bodies.Memories)
    def memories(body: bodies.Listing) -> object:
        """A page of what is stored, hidden memories too. A damaged one leaves the page short."""
        page, is_newest = (body.where, body.limit, body.offset), body.order == "newest"
        return {"memories": retriever.memories(*page, scope=body.scope, newest_first=is_newest)}

    @route(Lines)
    def export(body: bodies.Erase) -> object:
        """A scope as it stands now, in the JSON Lines of `memsift export`, as a stream."""
        return spooled(retriever, body.scope, "jsonl")[0]

    @route(bodies.Prompt)
    def context(body: bodies.Context) -> object:
        """Dated lines for a prompt, within a budget of characters."""
        text, _, search = build_context(retriever, body.query, body.budget, len, body.options())
        if search is not None:
            metrics.searched(search)
        return {"text": text}

    @route(None)
    def findings(body: bodies.Findings) -> object:
        """For a client that lays a prompt out itself."""
        blend = ClassicBlend(**body.blend) if body.blend else None
        found = retriever._findings(body.query, body.k, blend, body.options())
        if found.search is not None:
            metrics.searched(found.search)
        return found._asdict()

    @route(None, writes=True)
    def brief(body: bodies.Brief) -> object:
        """For `memsift hook`. It writes down what the conversation has been given."""
        asked = body.turn, body.occasion, body.session, body.scope, body.budget
        return {"text": retriever._brief(*asked)}

    @route(bodies.Found)
    def search(body: bodies.Search) -> object:
        """The k best memories. The order of the hits is the ranking."""
        return metrics.searched(retriever.search(**body.given()))

    @route(bodies.ManyFound)
    def search_many(body: bodies.SearchMany) -> object:
        """One search for each query."""
        options = body.given()
        queries, step = options.pop("queries"), max(_HITS_A_BATCH // body.k, 1)
        # Searches run as the answer is sent. By then it is too late to refuse a bad query.
        for query in queries:
            read_conversation(query)
        if body.now is None and body.as_of is None:
            options["now"] = datetime.now(UTC)
        batches = (queries[at : at + step] for at in range(0, len(queries) or 1, step))
        found = (one for batch in batches for one in retriever.search_many(batch, **options))
        return {"results": map(metrics.searched, found)}

    @router.get("/inspect_server", include_in_schema=False)
    async def inspect_server(request: Request) -> Response:
        facts = await reading.run(lambda: inspection.describe_server(retriever))
        own = retriever.scope if request.state.grant.has_all_scopes else None
        caller = request.state.caller
        return as_json(facts | {"read_only": is_read_only(request), "caller": caller, "scope": own})

    return router
