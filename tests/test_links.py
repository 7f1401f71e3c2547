import pytest
from support import MODES, ids, texts

from retrieval import UnknownMemoryError


@pytest.fixture
def chain(store):
    store.add("deploy day is Tuesday", id="jan", timestamp="2026-01-05")
    store.add("deploy day is Thursday", id="jun", timestamp="2026-06-01", supersedes="jan")
    store.add("deploy day is Friday", id="sep", timestamp="2026-09-01", supersedes="jun")
    return store


@pytest.mark.parametrize("mode", MODES)
def test_search_sees_the_version_of_its_time(chain, mode):
    def found(**options):
        return ids(chain.search("which day do we deploy", mode=mode, **options))

    assert found() == found(now="2026-03-01") == ["sep"]
    assert found(as_of="2026-03-01") == ["jan"]
    assert found(as_of="2026-06-01") == ["jun"]
    assert found(as_of="2025-12-31") == []
    assert chain.count() == 3


def test_history_is_oldest_first_from_any_link(chain):
    assert [ids(chain.history(name)) for name in ("jan", "sep")] == [["jan", "jun", "sep"]] * 2
    with pytest.raises(UnknownMemoryError):
        chain.history("ghost")


def test_deleting_a_link_never_revives_an_older_one(chain):
    chain.delete("jun")
    assert ids(chain.history("sep")) == ["jan", "sep"]
    assert ids(chain.search("deploy")) == ["sep"]
    chain.delete("sep")
    assert chain.search("deploy") == []
    assert ids(chain.search("deploy", as_of="2026-02-01")) == ["jan"]


def test_clearing_a_wrong_link_shows_the_memory_again(chain):
    chain.update("sep", supersedes=None)
    assert set(ids(chain.search("deploy"))) == {"jun", "sep"}


def test_cycles_and_unknown_targets_raise(chain):
    for target in ("sep", "jan"):
        with pytest.raises(ValueError, match="cycle"):
            chain.update("jan", supersedes=target)
    with pytest.raises(UnknownMemoryError, match="jan"):
        chain.add("elsewhere", scope="other", supersedes="jan")
    assert (chain.get("jan").supersedes, chain.scopes()) == (None, ["default"])


def test_expiry_goes_by_now(store):
    store.add("door code is 1234", timestamp="2026-01-01", expires_at="2026-02-01")
    store.add("door code undated", timestamp=None)
    assert len(store.search("door code", now="2026-01-31")) == 2
    assert len(store.search("door code", as_of="2026-01-15")) == 2
    assert texts(store.search("door code", now="2026-02-01")) == ["door code undated"]
    assert texts(store.search("door code", as_of="2025-01-01")) == ["door code undated"]


def test_what_is_derived_goes_with_its_source(store):
    store.add_many({"text": f"source {name}", "id": name} for name in "abc")
    store.add("summary", id="s", derived_from=["a", "b"])
    store.add("summary of summaries", id="t", derived_from="s")
    store.add("digest", id="d", derived_from=["c"])
    assert store.delete("a") == 3
    store.update("c", importance=0.9)
    assert ids(store.memories()) == ["b", "c", "d"]
    store.update("c", text="source corrected")
    assert ids(store.memories()) == ["b", "c"]
    assert store.search("summary digest", mode="lexical") == []


def test_a_hidden_memory_lends_no_context(store):
    turn = {"session": "s", "timestamp": "2026-01-01"}
    store.add("where is the zeppelin?", id="q", expires_at="2026-02-01", **turn)
    store.add("in the hangar", id="a", **turn)

    def signals(now):
        return store.explain("zeppelin", "a", now=now).signals

    for name in ("nearby", "same_day"):
        assert signals("2026-01-02")[name] > 0 == signals("2026-03-01")[name]
