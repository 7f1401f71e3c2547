import asyncio
import math
import threading
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NOW, UNRELATED, WordEmbedder, ids, texts

from retrieval import AgentMemory, ClassicBlend, Retriever
from retrieval.retriever import store_of

COFFEE = [
    "I drink my coffee black",
    "I like my coffee strong and hot",
    "I drink coffee every morning from the zq81kkv mug",
    "I never put sugar in my coffee",
]


async def test_recall_ranks_as_search_and_counts_accesses_without_touching_the_index(store):
    memory = AgentMemory(store, scope="ann")
    for number in range(8):
        await memory.store(f"kettle w{number}", 0.5, {"n": number}, speaker="Ann")
    expected = ids(store.search("kettle w3", 5, scope="ann", now=NOW))
    revision = store_of(store).indexes.peek("ann").revision
    for count in (1, 2):
        hits = await memory.recall("kettle w3", now=NOW)
        assert (ids(hits), [hit.memory.access_count for hit in hits]) == (expected, [count] * 5)
    assert sum(one.last_accessed is not None for one in store.memories(scope="ann")) == 5
    assert store_of(store).indexes.peek("ann").revision == revision
    with pytest.raises(TypeError, match="one scope"):
        await memory.recall("kettle", scope="bo")


async def test_the_event_loop_runs_while_a_call_works():
    class Waiting(WordEmbedder):
        def embed_query(self, text):
            assert released.wait(30)
            return super().embed_query(text)

    released = threading.Event()
    memory = AgentMemory(Retriever(embedder=Waiting()))
    storing = asyncio.create_task(memory.store("a note"))
    await asyncio.sleep(0.05)
    assert not storing.done()
    released.set()
    assert await storing == (await memory.recall("a note"))[0].id


async def test_a_read_only_store_can_be_recalled_from(tmp_path):
    Retriever(["a note"], store=tmp_path / "m.db", embedder=False).close()
    [hit] = await AgentMemory(Retriever(store=tmp_path / "m.db", read_only=True)).recall("note")
    assert hit.memory.access_count == 0


async def test_the_classic_blend(store):
    week_ago = datetime.fromisoformat(NOW) - timedelta(hours=168)
    store.add("red kettle", id="old", timestamp=week_ago, importance=0.9)
    store.add("red kettle", id="new", timestamp=NOW, importance=0.1)
    old, new = await AgentMemory(store, blend=ClassicBlend()).recall("red kettle", now=NOW)
    assert (old.score, new.score) == pytest.approx((0.6 + 0.18 + 0.2 / math.e, 0.82), abs=1e-3)
    fresh = AgentMemory(store, blend=ClassicBlend(recency=0.5))
    assert ids(await fresh.recall("red kettle", now=NOW)) == ["new", "old"]
    with pytest.raises(ValueError, match="recency"):
        ClassicBlend(recency=math.nan)


async def test_working_memory_evicts_the_lowest_importance_times_recency(store):
    memory = AgentMemory(store, working_capacity=3)
    month_ago = datetime.now(UTC) - timedelta(30)
    await memory.store("stale", 1.0, id="stale", timestamp=month_ago)
    for name, importance in (("low", 0.2), ("high", 0.9), ("middle", 0.5)):
        await memory.store(name, importance, id=name)
    assert ids(memory.working_memory) == ["high", "middle", "low"]
    await memory.recall("stale", 1)
    assert ids(memory.working_memory) == ["stale", "high", "middle"]
    await memory.store("higher", 0.1, id="new", supersedes="high")
    assert await memory.forget("stale") == 1
    assert ids(memory.working_memory) == ["middle", "new"]


@pytest.fixture
def coffee():
    return Retriever([*COFFEE, *UNRELATED[::11], "ok thanks", "ok thanks!", "ok, thank you"])


async def test_consolidation_summarises_each_cluster_once(coffee):
    memory, sources = AgentMemory(coffee), ids(coffee.memories()[:4])
    [summary] = await memory.consolidate()
    assert (summary.importance, summary.metadata) == (
        0.8,
        {"type": "consolidated", "source_count": 4},
    )
    assert (set(summary.derived_from), set(summary.text.split("\n"))) == (set(sources), set(COFFEE))
    assert await memory.consolidate() == []
    coffee.delete(sources[2])
    assert not any("zq81kkv" in text for text in texts(coffee.memories()))
    assert [one.metadata["source_count"] for one in await memory.consolidate()] == [3]


async def test_a_superseded_source_does_not_live_on_in_a_summary(coffee):
    memory = AgentMemory(coffee)
    await memory.consolidate()
    coffee.add("The bus is late", supersedes=coffee.memories()[2].id)
    await memory.consolidate()
    assert not any("zq81kkv" in text for text in texts(coffee.search("coffee mug", 20)))


async def test_a_summariser_may_be_async_and_may_be_overtaken(coffee):
    async def overtaken(cluster):
        coffee.update(cluster[0].id, text="I drink my coffee very black")
        return "stale"

    memory = AgentMemory(coffee)
    assert await memory.consolidate(overtaken) == []
    assert texts(await memory.consolidate(lambda cluster: f"{len(cluster)} notes")) == ["4 notes"]


async def test_context_is_dated_and_has_no_near_duplicates():
    store = Retriever(UNRELATED, timezone="Asia/Tokyo")
    said = ["The upload limit is 20", "the upload limit is 20!", "The upload limit  is 200"]
    store.add_many(
        {"text": t, "id": str(n), "timestamp": "2026-01-05T20:00Z"} for n, t in enumerate(said)
    )
    memory = AgentMemory(store)
    lines = (await memory.context("upload limit")).split("\n")
    assert sum("upload" in line for line in lines) == 2
    assert "- [2026-01-06, id 2] The upload limit is 200" in lines
    assert len(lines) == 2
    assert await memory.context("how to descale a boiler") == ""


async def test_small_talk_skips_retrieval(store):
    store.add("ok, thanks")
    assert await AgentMemory(store).context("Ok, thanks!") == ""
    assert store_of(store).indexes.peek("default") is None


async def test_a_huge_hit_is_cut_to_its_matching_passage():
    filler = "The committee reviewed its minutes and moved on. " * 510
    store = Retriever([{"id": "big", "text": f"{filler}The alarm code is 5531. {filler}"}])
    for budget in (1000, 150):
        text = await AgentMemory(store).context("alarm code", budget)
        assert len(text) <= budget and all(part in text for part in ("5531", "…", "id big"))


@given(st.integers(0, 600), st.sampled_from([len, lambda text: len(text.split()) * 7]))
def test_the_budget_is_hard(budget, measure):
    notes = [
        f"kettle {n} " + filler
        for n, filler in enumerate(["", "word " * 300, "备份" * 200, "x" * 900])
    ]
    memory = AgentMemory(Retriever(notes, embedder=False))
    text = asyncio.run(memory.context("kettle", budget, measure=measure))
    assert measure(text) <= budget and (budget < 200 or "kettle" in text)
