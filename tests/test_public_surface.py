"""What a program that follows the manual may rely on. A pinned line is never taken away.

Run this file to print the lines that the manual shows and that are not pinned yet.
"""

import asyncio
import dataclasses
import inspect
import re
import tomllib
from importlib import import_module
from typing import get_args

import click
from support import ROOT

from rerank.report import Status
from rerank.settings import SWITCH, VARIABLES
from retrieval import Retriever
from retrieval.api import MODES, Handle, SearchOptions
from retrieval.cli import memsift
from retrieval.core.memory import MEMORY_TYPES
from retrieval.core.results import Outcome
from retrieval.rank.weights import Weights
from retrieval.serve.access import Tokens
from retrieval.serve.http import build_app
from retrieval.serve.mcp import build_server
from retrieval.serve.metrics import Metrics

PINNED = ROOT / "tests" / "fixtures" / "public-surface.txt"
MODULES = [
    "retrieval",
    "retrieval.formats",
    "retrieval.integrations.langchain",
    "retrieval.integrations.langgraph",
    "rerank",
]


def arguments(name, function):
    yield f"{name}(){' async' * inspect.iscoroutinefunction(function)}"
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name != "self":
            default = getattr(one.default, "__name__", None) or repr(one.default)
            where = f" at {place}" * (one.kind == one.POSITIONAL_OR_KEYWORD)
            stars = "**" * (one.kind == one.VAR_KEYWORD)
            given = f"={default}" * (one.default is not one.empty)
            yield f"{name}({stars}{one.name}{given}){where}"


def members(name, kind):
    bases = (base for base in kind.__bases__ if base not in (object, Handle))
    yield from (f"{name} is a {base.__name__}" for base in bases)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    made_by_us = {"Hit", "Results", "Explanation", "ImportSummary", "RerankReport"}
    if kind.__name__ not in made_by_us and not issubclass(kind, Exception):
        yield from arguments(name, kind)
    for member, value in (
        vars(Handle) | vars(kind) if Handle in kind.__bases__ else vars(kind)
    ).items():
        if isinstance(value, property):
            yield f"{name}.{member}"
        elif inspect.isroutine(value) and not member.startswith("_"):
            yield from arguments(f"{name}.{member}", getattr(kind, member))


def library():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}.{name}"
            yield from (members if inspect.isclass(value) else arguments)(name, value)
    results = Retriever(embedder=False).search("anything")
    yield from (f"Results.{name}" for name in vars(results) if not name.startswith("_"))
    choices = {
        "search option": SearchOptions.__annotations__,
        "mode": MODES,
        "type": MEMORY_TYPES,
        "outcome": get_args(Outcome),
        "rerank status": get_args(Status),
        "variable": [SWITCH, *VARIABLES.values()],
        "extra": set(
            tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        )
        - {"bench", "dev"},
        # A file from `memsift tune` that names an unknown weight is refused.
        "weight": [
            *Weights.shipped(True).signals,
            *Weights.shipped(True).relevance,
        ],
    }
    yield from (f"{kind} {name}" for kind, names in choices.items() for name in names)


def commands(name, command):
    yield name
    for one in command.params:
        about = " required" * one.required + f" ${one.envvar}" * bool(one.envvar)
        if isinstance(one.default, str | int | float) and one.default is not False:
            about += f" = {one.default}"
        yield from (f"{name} {flag}{about}" for flag in (*one.opts, *one.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            yield from commands(f"{name} {inner}", command.get_command(context, inner))


def fields(name, schema):
    for field in schema.get("properties", {}):
        yield f"{name} {field}{' required' * (field in schema.get('required', ()))}"


def servers():
    retriever = Retriever(embedder=False)
    described = build_app(retriever, Tokens(), 1).openapi()
    schemas = described["components"]["schemas"]
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            # The classes that describe the bodies have names, but no caller sees those.
            for part, body in (
                ("takes", route.get("requestBody")),
                ("gives", route["responses"]["200"]),
            ):
                for name in re.findall(r"schemas/(\w+)", str(body)):
                    yield from fields(f"{path} {part}", schemas[name])
    yield from (
        f"metric {one}" for one in re.findall(r"TYPE (\w+) (?!gauge)", Metrics().text().decode())
    )
    for tool in asyncio.run(build_server(retriever, 1000).list_tools()):
        yield from fields(f"tool {tool.name}", tool.input_schema)


def surface():
    return {*library(), *commands("memsift", memsift), *servers()}


def in_the_manual(lines):
    """Those whose last name the manual uses as code."""
    pages = (page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    code = " ".join(one for page in pages for one in re.findall(r"```.*?```|`[^`]+`", page, re.S))
    shown = set(re.findall(r"-*\w[\w-]*", code))
    bare = {
        line: re.sub(r"=[^)]*| at \d+| async| required| \$\w+| is a \w+", "", line)
        for line in lines
    }
    return {line for line, own in bare.items() if re.findall(r"-*\w[\w-]*", own)[-1] in shown}


def test_what_the_manual_shows_is_pinned_and_still_there():
    pinned, present = set(PINNED.read_text().splitlines()), surface()
    assert sorted(pinned - present) == [], "This would break a program that uses a release."
    assert sorted(in_the_manual(present) - pinned) == [], "Pin this, or leave it out of the manual."


def test_no_other_module_exports_anything():
    folders = (ROOT / name for name in ("retrieval", "rerank", "eval"))
    exporting = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for folder in folders
        for path in folder.rglob("*.py")
        if "__all__" in path.read_text("utf-8")
    }
    assert exporting == {*MODULES, "retrieval.alias"}


if __name__ == "__main__":
    for line in sorted(in_the_manual(surface()) - set(PINNED.read_text().splitlines())):
        print(line)
