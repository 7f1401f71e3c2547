"""A route for each call of the Retriever. Scopes and ids are in the body, so any name is safe."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response, Security
from fastapi.security import HTTPBearer

from retrieval.api import MemoryApi
from retrieval.errors import UnknownMemoryError
from retrieval.memory import Memory
from retrieval.results import Explanation
from retrieval.serve import bodies
from retrieval.serve.guard import as_json
from retrieval.serve.metrics import Metrics

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Status, "description": description}
    for status, description in {
        400: "The body is not JSON",
        401: "No valid token",
        403: "Not allowed",
        404: "No such memory",
        413: "The body is too large",
        415: "The body is not marked as JSON",
        422: "A bad argument",
        503: "The store or the embedder failed",
    }.items()
}
_Call = Callable[[Any, str], object]


def build_routes(retriever: MemoryApi, metrics: Metrics) -> APIRouter:
    # The guard checks tokens. This only tells OpenAPI of them.
    bearer = Security(HTTPBearer(auto_error=False))
    router = APIRouter(prefix="/v1", responses=_REFUSALS, dependencies=[bearer])

    def route(answer: type, *, writes: bool = False) -> Callable[[_Call], None]:
        """Every route with a scope goes through here, so that none can forget to check it."""

        def register(call: _Call) -> None:
            def endpoint(body: Any, request: Request) -> Response:
                if (allowed := request.state.allowed) is not None and body.scope not in allowed:
                    raise HTTPException(403, f"This token is not for the scope {body.scope!r}.")
                if writes and retriever.read_only:
                    raise HTTPException(403, "This server is read-only.")
                return as_json(call(body, body.scope))

            endpoint.__annotations__["body"] = call.__annotations__["body"]
            name, about = call.__name__, call.__doc__
            router.post(
                f"/{name}", name=name, operation_id=name, description=about, response_model=answer
            )(endpoint)

        return register

    @router.get("/scopes", operation_id="scopes", response_model=bodies.Scopes)
    def scopes(request: Request) -> Response:
        """The scopes that hold a memory, among those that the token is for."""
        allowed = request.state.allowed
        return as_json(
            {"scopes": [one for one in retriever.scopes() if allowed is None or one in allowed]}
        )

    @route(bodies.Ids, writes=True)
    def add(body: bodies.Add, scope: str) -> object:
        """Store memories, all or none. An omitted timestamp is now; an existing id is replaced."""
        return {"ids": retriever.add_many(body.given()["memories"], scope=scope)}

    @route(Memory, writes=True)
    def update(body: bodies.Update, scope: str) -> object:
        """Correct a memory in place. An omitted field is unchanged, and null clears one."""
        return retriever.update(scope=scope, **body.given())

    @route(bodies.Counted, writes=True)
    def delete(body: bodies.Delete, scope: str) -> object:
        """Erase memories, and all that is derived from them."""
        return {"count": retriever.delete(body.ids, scope=scope)}

    @route(bodies.Counted, writes=True)
    def erase(body: bodies.Erase, scope: str) -> object:
        """Erase a whole scope."""
        return {"count": retriever.erase(scope)}

    @route(Memory)
    def get(body: bodies.ById, scope: str) -> object:
        """One memory, even if it is superseded or expired."""
        if (memory := retriever.get(body.id, scope=scope)) is None:
            raise UnknownMemoryError(body.id, scope)
        return memory

    @route(bodies.Memories)
    def history(body: bodies.ById, scope: str) -> object:
        """A memory's chain of supersession, oldest first."""
        return {"memories": retriever.history(body.id, scope=scope)}

    @route(bodies.Memories)
    def memories(body: bodies.Listing, scope: str) -> object:
        """A page of what is stored, hidden memories too."""
        found = retriever.memories(
            body.where, body.limit, body.offset, scope=scope, newest_first=body.order == "newest"
        )
        return {"memories": found}

    @route(bodies.Counted)
    def count(body: bodies.Count, scope: str) -> object:
        """How many memories pass a filter."""
        return {"count": retriever.count(body.where, scope=scope)}

    @route(bodies.Found)
    def search(body: bodies.Search, scope: str) -> object:
        """The k best memories. The order of the hits is the ranking."""
        return metrics.searched(retriever.search(scope=scope, **body.given()))

    @route(bodies.ManyFound)
    def search_many(body: bodies.SearchMany, scope: str) -> object:
        """One search for each query."""
        found = retriever.search_many(scope=scope, **body.given())
        return {"results": [metrics.searched(results) for results in found]}

    @route(Explanation)
    def explain(body: bodies.Explain, scope: str) -> object:
        """Why a search does or does not return one memory."""
        return retriever.explain(scope=scope, **body.given())

    return router
