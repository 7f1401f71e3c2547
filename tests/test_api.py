"""Every surface offers the calls and the search options that retrieval/api.py declares."""

import inspect
import re

import pytest

from retrieval import Retriever
from retrieval.api import SearchOptions
from retrieval.cli.search import context_command, explain_command, search_command
from retrieval.client.client import Client
from retrieval.serve import bodies
from retrieval.serve.access import Tokens
from retrieval.serve.http import build_app

OPTIONS = set(SearchOptions.__annotations__)


def test_search_spells_out_the_declared_options():
    parameters = inspect.signature(Retriever.search).parameters.values()
    assert {one.name for one in parameters if one.kind == one.KEYWORD_ONLY} == OPTIONS


@pytest.mark.parametrize(
    "body", [bodies.Search, bodies.SearchMany, bodies.Explain, bodies.Related, bodies.Context]
)
def test_http_bodies_have_the_declared_options_and_their_defaults(body):
    assert set(body.model_fields) - {"query", "queries", "id", "k", "budget"} == OPTIONS
    declared = inspect.signature(Retriever.search).parameters
    for name in OPTIONS - {"scope"}:
        assert body.model_fields[name].default == declared[name].default, name
    call = getattr(Retriever, re.sub("(?<=.)([A-Z])", r"_\1", body.__name__).lower())
    for name in body.model_fields.keys() & {"k", "budget"}:
        assert body.model_fields[name].default == inspect.signature(call).parameters[name].default


@pytest.mark.parametrize("command", [search_command, explain_command, context_command])
def test_commands_have_a_flag_for_each_declared_option(command):
    others = {"query", "memory_id", "k", "store", "embedder", "as_json", "budget", "tag", "pin"}
    others |= {"on_embedder_error", "mask_secrets"}
    assert {one.name for one in command.params} - others == OPTIONS


def calls(kind):
    return {name: one for name, one in vars(kind).items() if not name.startswith("_")}


def test_the_client_has_the_retrievers_calls_but_for_whole_store_work():
    assert calls(Retriever).keys() - calls(Client).keys() == {"reembed"}
    for name, call in calls(Client).items():
        # The Retriever spells out the options of a search, for editors to show.
        assert name == "search" or inspect.signature(call) == inspect.signature(
            calls(Retriever)[name]
        )


def test_every_call_has_a_route():
    paths = build_app(Retriever(embedder=False), Tokens(), 1).openapi()["paths"]
    assert {one for one in calls(Client) if f"/v1/{one}" not in paths} == {
        "add_many",
        "warmup",
        "close",
    }


def test_visible_leaves_out_what_is_hidden_or_gone(store):
    store.add_many([{"id": "old", "text": "a"}, {"id": "new", "text": "b", "supersedes": "old"}])
    store.add("c", id="expired", expires_at="2020-01-01")
    store.add("d", id="later", expires_at="2999-01-01")
    found = store.visible(["later", "old", "nobody", "expired", "new"])
    assert [one.id for one in found] == ["later", "new"]


def test_explain_searches_once(monkeypatch):
    from retrieval.index.cache import IndexCache

    store, held, read = Retriever(embedder=False), [], IndexCache.read
    name = store.add("the kettle is red")
    store.search("kettle")
    monkeypatch.setattr(IndexCache, "read", lambda *given: held.append(1) or read(*given))
    assert store.explain("kettle", name).outcome == "returned" and len(held) == 1
