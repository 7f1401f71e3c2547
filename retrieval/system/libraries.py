"""Say plainly that an optional library is missing, or why a library failed."""

from importlib.util import find_spec

_EXTRAS = {
    "mcp": ["mcp"],
    "openai": ["openai"],
    "postgres": ["psycopg"],
    "rerank": ["torch", "transformers"],
    "serve": ["fastapi", "uvicorn", "prometheus_client"],
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _EXTRAS[extra]))


def require_extra(extra: str, purpose: str, failure: type[Exception] = ImportError) -> None:
    if not has_extra(extra):
        raise failure(
            f"{purpose} needs the `{extra}` extra. In memsift's folder: pip install '.[{extra}]'"
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:1000] or type(error).__name__
