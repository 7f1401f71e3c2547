"""The HTTP API's requests and answers. Values are checked by the Retriever, as for any caller."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rerank import RerankReport
from retrieval.api import Mode
from retrieval.memory import Memory, MemoryType
from retrieval.results import Hit

MAX_PAGE = 1000
MAX_QUERIES = 100

_Time = str | int | float | None
_Object = dict[str, Any] | None


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={"scope"})


class _Fields(_Body):
    timestamp: _Time = None
    speaker: str | None = None
    session: str | None = None
    type: MemoryType | None = None
    importance: float | None = None
    metadata: _Object = None
    expires_at: _Time = None
    supersedes: str | None = None
    derived_from: list[str] | None = None


class NewMemory(_Fields):
    text: str
    id: str | None = None


class InScope(_Body):
    scope: str = "default"


class Erase(_Body):
    scope: str


class Add(InScope):
    memories: list[NewMemory | str]


class ById(InScope):
    id: str


class Update(ById, _Fields):
    text: str | None = None


class Delete(InScope):
    ids: list[str]


class Count(InScope):
    where: _Object = None


class Listing(Count):
    limit: int = Field(100, ge=0, le=MAX_PAGE)
    offset: int = Field(0, ge=0)
    order: Literal["insertion", "newest"] = "insertion"


class _Options(Count):
    k: int = Field(10, ge=1, le=MAX_PAGE)
    now: _Time = None
    as_of: _Time = None
    timezone: str | None = None
    min_relevance: float | None = None
    mode: Mode = "memory"
    exact: bool = False
    rerank: bool | None = None


class Search(_Options):
    query: str


class SearchMany(_Options):
    queries: list[str] = Field(max_length=MAX_QUERIES)


class Explain(Search):
    id: str


class Ids(BaseModel):
    ids: list[str]


class Counted(BaseModel):
    count: int


class Scopes(BaseModel):
    scopes: list[str]


class Memories(BaseModel):
    memories: list[Memory]


class Found(BaseModel):
    hits: list[Hit]
    pool: list[str]
    rerank: RerankReport


class ManyFound(BaseModel):
    results: list[Found]


class Status(BaseModel):
    detail: str
