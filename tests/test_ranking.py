"""mode="memory", with the real default embedder."""

from datetime import datetime, timedelta

import pytest
from support import MODES, NOW, UNRELATED, ids, texts

from rerank import RerankSettings
from retrieval import Retriever
from retrieval.rank.relevance import THRESHOLD


def days_ago(days):
    return datetime.fromisoformat(NOW) - timedelta(days)


def dated(*items):
    """Among undated notes on other things."""
    notes = [{"text": text, "timestamp": days_ago(days)} for text, days in items]
    return Retriever([*UNRELATED, *notes], timezone="UTC")


def chat(*turns):
    session = {"session": "s", "timestamp": days_ago(30)}
    said = [{"speaker": speaker, "text": text, **session} for speaker, text in turns]
    return Retriever([*UNRELATED, *said])


def first(store, query, **options):
    return store.search(query, now=NOW, **options)[0].text


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_k_bounds_the_hits_and_nothing_else_does(mode, rerank):
    store = Retriever([f"kettle {number}" for number in range(3)], rerank=rerank)
    assert len(set(ids(store.search("kettle", mode=mode)))) == 3
    store.add_many(f"kettle {number}" for number in range(3, 260))
    for k in (70, 250):
        assert len(set(ids(store.search("kettle", k, mode=mode)))) == k


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_nothing_to_find_is_no_hits(mode, rerank):
    store = Retriever(rerank=rerank)
    assert store.search("kettle", mode=mode) == store.search("yesterday", mode=mode) == []
    store.add_many(["...", "the"])
    assert store.search("the", mode=mode, where={"type": "semantic"}) == []
    assert store.search("", mode=mode) == store.search(" \n", mode=mode) == []
    assert store.search("the", mode=mode)[0].text == "the"


def test_a_paraphrase_is_found():
    store = Retriever(["Dana is allergic to peanuts", "Deploys go out on Thursday"])
    assert first(store, "food to avoid") == "Dana is allergic to peanuts"


def test_a_rare_code_survives_a_crowd_that_is_nearer_in_meaning():
    notes = [f"shipping delay on order {number}, the parcel is late" for number in range(200)]
    store = Retriever([*notes, "ref QX-77310 closed"])
    assert "ref QX-77310 closed" in texts(store.search("shipping delay QX-77310"))


@pytest.mark.parametrize("embedder", [None, False])
def test_the_threshold_rejects_an_unrelated_query(embedder):
    store = Retriever(["the boiler was serviced in May"], embedder=embedder)
    assert len(store.search("boiler service", min_relevance=THRESHOLD)) == 1
    results = store.search("violin rosin brands", min_relevance=THRESHOLD)
    assert (list(results), results.pool) == ([], [])


@pytest.mark.parametrize("size", [1, 2, 5, 20, 41])
@pytest.mark.parametrize("speaker", [None, "assistant"])
@pytest.mark.parametrize("session", [None, "s"])
def test_no_prior_buries_the_plain_match(size, speaker, session):
    match = {"text": "spare key is in the blue tin", "timestamp": days_ago(730), "importance": 0.1}
    others = [
        {"text": f"I hear that {text} " * (1 + at % 4), "timestamp": NOW, "importance": 1.0}
        | {"speaker": "user", "session": session}
        for at, text in enumerate(UNRELATED[: size - 1])
    ]
    store = Retriever([*others, match | {"speaker": speaker, "session": session}])
    assert first(store, "where is the spare key") == match["text"]


@pytest.mark.parametrize(
    "filler",
    ["lorem ipsum dolor sit amet " * 600, " ".join(UNRELATED * 7) + " ", "filler " * 3000],
    ids=range(3),
)
def test_one_sentence_is_not_drowned_by_the_rest_of_a_document(filler):
    document = filler + "the greenhouse alarm is silenced with the red lever"
    assert document in texts(
        Retriever([*UNRELATED, document]).search("how do I stop the glasshouse siren", 3)
    )


def test_a_long_memory_is_searchable_to_its_end():
    ending = "the greenhouse alarm is silenced with the red lever"
    filler = "The committee reviewed its minutes and moved on to the next item of business. " * 215
    store = Retriever([*UNRELATED, filler + ending])
    results = store.search("how do I stop the glasshouse siren")
    assert texts(results).count(filler + ending) == 1
    assert results[0].passage.endswith(ending) and len(results[0].passage) <= 800
    assert first(store, "greenhouse alarm lever " * 1700) == filler + ending


@pytest.mark.parametrize("embedder", [None, False])
@pytest.mark.parametrize("step", [1, -1])
def test_the_later_of_two_versions_ranks_first(step, embedder):
    versions = [("deploy day is Tuesday", "2024-01-05"), ("deploy day is Thursday", "2024-06-01")]
    store = Retriever(
        [{"text": t, "timestamp": at} for t, at in versions[::step]], embedder=embedder
    )
    assert first(store, "which day do we deploy") == "deploy day is Thursday"
    assert first(store, "which day did we deploy in January 2024") == "deploy day is Tuesday"


def test_a_future_date_gets_no_more_than_now():
    store = dated(("the kiln is booked", 0), ("the kiln is booked", -400))
    for query in ("kiln", "latest on the kiln"):
        now, future = store.search(query, 2, now=NOW)
        assert now.score == pytest.approx(future.score)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("what did I cook yesterday", "risotto"),
        ("what did I cook in March", "dumplings"),
        ("what did I cook on 2025-06-17", "paella"),
        ("what did I cook three weeks ago", "goulash"),
        ("what did I cook before 2026", "paella"),
        ("what was the first thing I cooked", "paella"),
        ("what did I cook most recently", "risotto"),
    ],
)
def test_the_time_in_a_query_picks_among_like_memories(query, wanted):
    ages = {"goulash": 21, "risotto": 1, "paella": 365, "dumplings": 95}
    store = dated(*((f"I cooked {dish}", age) for dish, age in ages.items()))
    assert first(store, query) == f"I cooked {wanted}"


@pytest.mark.parametrize(
    "query", ["what did we discuss yesterday?", "昨天我们讨论了什么", "yesterday"]
)
def test_a_query_with_only_a_time_lists_that_time(query):
    store = dated(("the budget is tight", 1), ("Omar joins in July", 1), ("we discussed hats", 9))
    assert set(texts(store.search(query, now=NOW))) == {"the budget is tight", "Omar joins in July"}
    assert store.search(query, now=days_ago(100), min_relevance=THRESHOLD) == []


def test_last_week_in_a_memory_is_the_week_before_it():
    store = dated(("I repainted the shed last week", 37), ("I repainted the fence", 60))
    assert first(store, "what did I repaint on 5 May") == "I repainted the shed last week"


def test_the_person_asked_about_is_preferred():
    store = chat(
        ("Omar", "Dana, you would love my new hobby, pottery."),
        ("Dana", "Nice. My own hobby is fencing."),
    )
    assert "fencing" in first(store, "What is Dana's hobby?")
    assert "pottery" in first(store, "What is Omar's hobby?")


def test_an_answer_is_found_by_its_question():
    store = chat(
        ("Omar", "Hi!"), ("Omar", "Where did you go on holiday?"), ("Dana", "Lisbon, at last.")
    )
    assert first(store, "Where did Dana go on holiday?") == "Lisbon, at last."


def test_a_question_about_the_assistant_finds_its_turn():
    request, reply = "I need a book about sailing.", "For sailing, try the book First You Row."
    store = chat(("user", request), ("assistant", reply))
    assert first(store, "Which sailing book did you recommend?") == reply
    assert first(store, "What kind of book do I need?") == request


@pytest.mark.parametrize("given", [True, False])
def test_a_query_gets_the_type_that_it_asks_for(given):
    kinds = {
        "semantic": ("What do I prefer about coffee?", "I always take my coffee black."),
        "procedural": (
            "How do I make coffee?",
            "To brew coffee, grind the beans, then pour slowly.",
        ),
        "episodic": ("What happened with the coffee?", "I spilled coffee and stained the rug."),
    }
    typed = [{"text": text, "type": kind if given else None} for kind, (_, text) in kinds.items()]
    store = Retriever([*UNRELATED, *typed])
    assert [first(store, query) for query, _ in kinds.values()] == [one["text"] for one in typed]


def test_what_matters_most_goes_by_importance():
    notes = {"the van needs a wash": 0.2, "the van's brakes are worn": 0.95, "the van is blue": 0.1}
    store = Retriever([*UNRELATED, *({"text": t, "importance": i} for t, i in notes.items())])
    for query in ("what matters most?", "what matters most about the van?"):
        assert first(store, query) == "the van's brakes are worn"


def test_an_unreadable_script_is_ranked_by_keywords_with_one_hint(caplog):
    notes = [
        "Резервная копия делается в среду",
        "Обед в полдень",
        "仓库的备份每周三执行",
        "午饭在中午",
    ]
    store, keywords = Retriever(notes), Retriever(notes, embedder=False)
    for query in ("резервная копия", "备份"):
        assert texts(store.search(query)) == texts(keywords.search(query)) != []
    assert ["paraphrase-multilingual" in line for line in caplog.messages] == [True]


def test_signals_add_up_to_the_score():
    store = dated(("I cooked risotto", 1))
    for mode in MODES:
        for hit in store.search("what did I cook yesterday", now=NOW, mode=mode):
            assert sum(hit.signals.values()) == pytest.approx(hit.score)
            assert 0 <= hit.relevance <= 1


def test_search_many_equals_search():
    store, queries = dated(("I cooked risotto", 1)), ["cooking", "", "yesterday", "a jazz band"]
    assert store.search_many(queries, 3, now=NOW) == [store.search(q, 3, now=NOW) for q in queries]
    with pytest.raises(TypeError, match="no option 'were'"):
        store.search_many(queries, were={})


def test_explain_names_the_step_at_which_a_memory_dropped_out():
    notes = [{"text": f"kettle on shelf {at}", "type": "semantic"} for at in range(300)]
    store = Retriever([*notes, {"text": "violins need rosin", "id": "far", "type": "semantic"}])
    store.add("kettle", id="old", timestamp="2020-01-01")
    store.add("kettle", id="new", timestamp="2021-01-01", supersedes="old", type="episodic")
    store.add("kettle", id="gone", timestamp="2020-01-01", expires_at="2020-02-01")
    options = {"where": {"type": "semantic"}, "now": NOW}
    results = store.search("kettle", **options)
    wanted = {
        results[3].id: "returned",
        results.pool[20]: "ranked_low",
        "far": "missed_pool",
        "new": "filtered",
        "old": "superseded",
        "gone": "expired",
    }
    assert {name: store.explain("kettle", name, **options).outcome for name in wanted} == wanted
    explained = store.explain("kettle", results[3].id, **options)
    assert (explained.rank, explained.signals) == (4, pytest.approx(results[3].signals))
    assert store.explain("kettle", "new", as_of="2020-06-01").outcome == "after_as_of"
    assert store.explain("violin tuning", "new", min_relevance=0.5).outcome == "not_relevant"


@pytest.mark.parametrize("mode", MODES)
def test_the_pools_size_never_changes_the_first_stage(mode):
    store = Retriever([f"{text} kettle {at}" for at, text in enumerate(UNRELATED * 8)])
    usual = store.search("a kettle in the paper", mode=mode).pool
    for size in (5, 20, 350):
        settings = RerankSettings(wide_top_k=size, max_replacements=0)
        pool = store.search("a kettle in the paper", mode=mode, rerank=settings).pool
        assert (len(set(pool)), pool[:50]) == (max(size, 10), usual[: max(size, 10)])
