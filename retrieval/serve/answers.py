"""JSON answers. A large one is written piece by piece, and is never held whole."""

import json
import weakref
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import IO

from starlette.responses import Response, StreamingResponse

from retrieval.core.results import Results, for_json

STREAMED_BYTES = 4 << 20
_CHUNK_BYTES = 256 << 10
_LONGEST_ERROR = 1000
_encode = json.JSONEncoder(default=for_json).encode


class Lines(StreamingResponse):
    """The JSON Lines in a temporary file, which goes when the answer does."""

    media_type = "application/jsonl"

    def __init__(self, file: IO[str], status_code: int = 200) -> None:
        weakref.finalize(self, file.close)
        super().__init__(iter(lambda: file.read(_CHUNK_BYTES), ""), status_code)


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """An iterator in `value` is written as a list, and is read only as the answer is sent."""
    pieces = _pieces(value)
    opening = _take(pieces, STREAMED_BYTES)
    if len(opening) < STREAMED_BYTES:
        return Response(opening, status, headers, "application/json")
    rest = iter(lambda: _take(pieces, _CHUNK_BYTES), "")
    return StreamingResponse(chain([opening], rest), status, headers, "application/json")


def refusal(
    status: int, message: str, headers: Mapping[str, str] | None = None, **more: object
) -> Response:
    return as_json({"detail": message[:_LONGEST_ERROR], **more}, status, headers)


def _take(pieces: Iterator[str], size: int) -> str:
    taken = []
    while size > 0 and (piece := next(pieces, "")):
        taken.append(piece)
        size -= len(piece)
    return "".join(taken)


def _pieces(value: object) -> Iterator[str]:
    """No piece is empty, and none is larger than one hit or one memory."""
    if isinstance(value, Results):
        value = for_json(value)
    if isinstance(value, dict):
        yield "{"
        for at, (key, inner) in enumerate(value.items()):
            yield f"{', ' * bool(at)}{_encode(key)}: "
            yield from _pieces(inner)
        yield "}"
    elif isinstance(value, list) and value and isinstance(value[0], str):
        yield _encode(value)
    elif isinstance(value, list | Iterator):
        yield "["
        for at, inner in enumerate(value):
            if at:
                yield ", "
            yield from _pieces(inner)
        yield "]"
    else:
        yield _encode(value)
