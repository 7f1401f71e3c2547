"""The HTTP API's requests and answers. Values are checked by the Retriever, as for any caller."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from rerank import RerankReport
from retrieval.api import MAX_PAGE, MAX_QUERIES, Mode, Occasion, SearchOptions, choose_scopes
from retrieval.core.memory import Memory, MemoryType
from retrieval.core.results import Hit
from retrieval.search.request import MAX_K

_Time = str | int | float | None
_Object = dict[str, Any] | None
# Every checked list stops at its first bad item. Describing half a million would take seconds.
_Names = Annotated[list[str], Field(fail_fast=True)]
_Messages = Annotated[list[dict[str, Any]], Field(fail_fast=True)]
_Query = str | _Messages


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _one_unknown_name_is_enough(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) > 2 * len(known := cls.model_fields):
            unknown = next(name for name in given if name not in known)
            return {name: given[name] for name in (*known, unknown) if name in given}
        return given

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class _TurnFields(_Strict):
    timestamp: _Time = None
    metadata: _Object = None
    tags: _Names | None = None
    expires_at: _Time = None


class _Fields(_TurnFields):
    speaker: str | None = None
    session: str | None = None
    type: MemoryType | None = None
    importance: float | None = None
    supersedes: str | None = None
    derived_from: _Names | None = None
    pinned: bool | None = None


class NewMemory(_Fields):
    text: str
    id: str | None = None
    scope: str | None = None


_Items = Annotated[list[NewMemory | str], Field(fail_fast=True)]


class Body(_Strict):
    scope: Any

    def scopes(self) -> tuple[str, ...]:
        """All that the request would read or write. The caller's token must allow each."""
        return choose_scopes(self.scope, None)

    def given(self) -> dict[str, Any]:
        return super().given() | {"scope": self.scope}


class InScope(Body):
    scope: str = "default"


class Erase(Body):
    scope: str


class Add(InScope):
    memories: _Items

    def scopes(self) -> tuple[str, ...]:
        if "scope" in self.model_fields_set or not self.memories:
            return super().scopes()
        return tuple(dict.fromkeys(item["scope"] for item in self.placed()))

    def placed(self) -> list[dict[str, Any]]:
        """The memories, each with its own scope or else the body's."""
        given = ({"text": one} if isinstance(one, str) else one.given() for one in self.memories)
        return [
            one if one.get("scope") is not None else one | {"scope": self.scope} for one in given
        ]


class Remember(InScope, _Fields):
    text: str
    id: str | None = None


class Transcript(InScope, _TurnFields):
    messages: _Messages
    session: str


class Observe(Transcript):
    facts: _Items = Field(default_factory=list)


class ById(InScope):
    id: str


class Update(ById, _Fields):
    text: str | None = None


class ByIds(InScope):
    ids: _Names


class _Deletion(InScope):
    exchange: bool = False
    keep_derived: bool = False


class Delete(_Deletion):
    ids: _Names


class DeleteWhere(_Deletion):
    where: dict[str, Any]


class Clusters(InScope):
    exclude: _Names = Field(default_factory=list)


class Count(InScope):
    where: _Object = None


class Listing(Count):
    limit: int = Field(100, ge=0, le=MAX_PAGE)
    offset: int = Field(0, ge=0)
    order: Literal["insertion", "newest"] = "insertion"


class View(Body):
    scope: str | _Names = "default"
    where: _Object = None
    now: _Time = None
    as_of: _Time = None
    timezone: str | None = None


class Beside(View):
    scope: str = "default"
    ids: _Names


class _Options(View):
    min_relevance: float | None = None
    mode: Mode = "memory"
    exact: bool = False
    rerank: bool | None = None

    def options(self) -> Any:
        """What was given of `SearchOptions`."""
        given = self.given()
        return {name: given[name] for name in given.keys() & SearchOptions.__annotations__}


class _Ranked(_Options):
    k: int = Field(10, ge=1, le=MAX_K)


class Search(_Ranked):
    query: _Query


class Findings(Search):
    blend: dict[str, float] | None = None


class SearchMany(_Ranked):
    queries: Annotated[list[_Query], Field(fail_fast=True)] = Field(max_length=MAX_QUERIES)


class Explain(Search):
    id: str


class Related(_Options):
    id: str
    k: int = Field(5, ge=1, le=MAX_K)


class Context(_Options):
    query: _Query
    budget: int = Field(2000, ge=0)


class Brief(Body):
    scope: _Names
    turn: str
    occasion: Occasion
    session: str
    budget: int = Field(ge=0)


Ids = create_model("Ids", ids=list[str])
Counted = create_model("Counted", count=int)
Scopes = create_model("Scopes", scopes=list[str])
Memories = create_model("Memories", memories=list[Memory])
Neighbours = create_model("Neighbours", neighbours=dict[str, list[Memory | None]])
Groups = create_model("Groups", clusters=list[list[Memory]])
Prompt = create_model("Prompt", text=str)
Status = create_model("Status", detail=str)
Settings = create_model("Settings", timezone=str, read_only=bool, mask_secrets=bool)
Remembered = create_model("Remembered", id=str, is_new=bool, related=list[Hit])


class Found(BaseModel):
    hits: list[Hit]
    pool: list[str]
    rerank: RerankReport
    degraded: str | None = None


ManyFound = create_model("ManyFound", results=list[Found])


class Refusal(BaseModel):
    detail: str
    error: str | None = Field(None, description="The exception that the library raised, if any.")
    missing: list[str] | None = Field(
        None, description="Of an unknown memory: its id, its scope, and the field that named it."
    )
