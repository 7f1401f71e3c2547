import pytest
from support import run_python, texts

from retrieval import Retriever
from retrieval.embed.base import STOCK_MODEL
from retrieval.retriever import store_of


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("runtime") / "m.db"
    Retriever([f"the kettle is on shelf {number}" for number in range(30)], store=path).close()
    return path


def test_import_is_quiet_and_light():
    program = """
        import retrieval, rerank
        heavy = {"torch", "transformers", "onnxruntime", "faiss", "tokenizers", "huggingface_hub"}
        assert not heavy & sys.modules.keys()
    """
    done = run_python(program)
    assert (done.stdout, done.stderr) == ("", "")


def test_a_whole_run_is_offline_silent_and_without_torch(saved, tmp_path):
    program = """
        import logging
        events = []
        sys.addaudithook(lambda name, _: name.startswith("socket.") and events.append(name))
        from retrieval import Retriever
        with Retriever(store=sys.argv[1]) as store:
            store.add_many(f"kettle {number}" for number in range(30))
            store.search("kettle")
            assert "rerank.model" not in sys.modules
            assert store.search("kettle", rerank=True).rerank.scores
        assert events == [], events
        assert not {"torch", "huggingface_hub"} & sys.modules.keys()
        assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)
    """
    assert run_python(program, tmp_path / "m.db", HF_HUB_CACHE=str(tmp_path)).stdout == ""


def test_onnxruntime_sends_no_telemetry(saved, tmp_path, monkeypatch):
    """Its uploader is native code, which the audit hook cannot see, but it leaves a device id."""
    program = """
        import os
        from retrieval import Retriever
        Retriever(store=sys.argv[1]).search("kettle", rerank=True)
        assert "ORT_DISABLE_TELEMETRY" not in os.environ
    """
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path))
    run_python(program, saved, **homes)
    assert list(tmp_path.iterdir()) == []


def test_without_model_or_network_the_error_names_the_command(tmp_path):
    program = """
        from retrieval import EmbedderError, Retriever
        try:
            Retriever(["a note"], embedder=sys.argv[1])
        except EmbedderError as error:
            print(error)
    """
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = run_python(program, STOCK_MODEL, timeout=30, **offline)
    assert f"memsift doctor --fetch --embedder {STOCK_MODEL}" in done.stdout


def test_reading_needs_no_model(saved):
    program = """
        from retrieval import Retriever
        with Retriever(store=sys.argv[1]) as store:
            assert store.count() == len(store.memories({"type": None})) == 30
            assert len(store.search("kettle", mode="lexical")) == 10
        assert "onnxruntime" not in sys.modules
    """
    assert run_python(program, saved).stdout == ""


@pytest.mark.parametrize("spelling", [str, lambda path: path])
@pytest.mark.parametrize("name", ["データ büro/mem store.db", "what? #1 100%.db"])
def test_any_path_works(tmp_path, spelling, name):
    Retriever(["a note"], store=spelling(tmp_path / name), embedder=False).close()
    assert (tmp_path / name).is_file()
    assert texts(Retriever(store=spelling(tmp_path / name)).search("note")) == ["a note"]


def test_scopes_are_evicted_and_loaded_again_under_a_budget():
    store = Retriever(embedder=False, memory_budget_mb=1)
    store.add_many({"text": f"note of s{at}", "scope": f"s{at}"} for at in range(120))
    for at in [*range(120), 0]:
        assert texts(store.search("note", scope=f"s{at}")) == [f"note of s{at}"]
    assert store_of(store).indexes.peek("s1") is None
    assert store_of(store).indexes.peek("s119") is not None


@pytest.mark.parametrize("large_from", [20_000, 100])
def test_a_search_and_a_prompt_wake_no_pool_of_threads(large_from):
    """BLAS's and OpenMP's threads spin once they are woken, and then stall a busy machine."""
    program = """
        import time
        from retrieval import Retriever
        from retrieval.index import snapshot

        snapshot.LARGE = int(sys.argv[1])
        store = Retriever([f"The kettle is on shelf {n}. Tea is in tin {n}." for n in range(400)])
        store.warmup()
        time.sleep(1)
        everyone, own = time.process_time(), time.thread_time()
        for number in range(60):
            store.context(f"which shelf has my kettle and tin {number}?", min_relevance=0)
        everyone, own = time.process_time() - everyone, time.thread_time() - own
        assert everyone < 1.1 * own, (everyone, own)
    """
    run_python(program, large_from, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
