import json
import math
import shutil
from hashlib import sha256

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import UNRELATED, WordEmbedder, ids

from rerank import RerankSettings, checkpoint, model
from rerank.checkpoint import CheckpointError, read_verified, shipped_folder, write_manifest
from rerank.inputs import Asked, Candidate, model_input
from rerank.recipe import RECIPE_KEY, Recipe
from rerank.tokenizer import PairTokenizer
from retrieval import Retriever
from retrieval.api import MODES

SWITCH = "EXPERIMENTAL_TRANSFORMER_RERANK"
NOTES = [f"note w{number} w{number % 7}" for number in range(80)]
QUERY = "note w3"
FILES = [*read_verified(None), "SHA256SUMS"]


class Scripted:
    """A scorer whose logits are given, by position in the pool."""

    def __init__(self, logits):
        self.given, self.pools = logits, []

    def logits(self, query, texts):
        self.pools.append(texts)
        if isinstance(self.given, Exception):
            raise self.given
        return np.array(self.given[: len(texts)], float)


@pytest.fixture
def scripted(monkeypatch):
    def make(logits, notes=NOTES):
        scorer = Scripted(logits)
        monkeypatch.setattr(model, "load_model", lambda *_: model.Model(scorer, Recipe()))
        return Retriever(notes, embedder=WordEmbedder()), scorer

    return make


@pytest.fixture
def folder(tmp_path):
    ignored = shutil.ignore_patterns("__*")
    return shutil.copytree(shipped_folder(), tmp_path / "checkpoint", ignore=ignored)


def assert_falls_back(settings, reason, caplog, store=None):
    store = store or Retriever(NOTES, embedder=WordEmbedder())
    off = store.search(QUERY)
    caplog.clear()
    for _ in range(2):
        results = store.search(QUERY, rerank=settings)
        assert (results, results.pool) == (off, off.pool)
        assert results.rerank.status == "fallback"
        assert reason in results.rerank.reason
    assert [reason in line for line in caplog.messages] == [True]


def test_the_37th_candidate_takes_the_incumbents_position(scripted):
    logits = [0.0] * 50
    logits[4], logits[36] = -1.0, 4.0
    store, scorer = scripted(logits)
    off, on = store.search(QUERY), store.search(QUERY, rerank=True)
    assert [len(pool) for pool in scorer.pools] == [50]
    assert ids(on) == [*off.pool[:4], off.pool[36], *off.pool[5:10]]
    report = on.rerank
    assert (report.status, report.added, report.removed) == (
        "swapped",
        [off.pool[36]],
        [off.pool[4]],
    )
    assert (
        on[4].rerank_score == report.scores[off.pool[36]] == pytest.approx(1 / (1 + math.exp(-4)))
    )
    assert (off.rerank.status, off[0].rerank_score) == ("disabled", None)
    assert store.explain(QUERY, off.pool[4], rerank=True).outcome == "swapped_out"


@given(
    st.lists(st.sampled_from([-30, -2, -0.5, 0, 0.1, 1, 3, 30]), min_size=50, max_size=50),
    st.integers(1, 20),
    st.integers(0, 3),
    st.sampled_from([0, 0.25, 0.3, 0.5, 1]),
)
def test_only_allowed_swaps_happen_and_all_of_them(scripted, logits, k, most, margin):
    store, _ = scripted(logits)
    off = ids(store.search(QUERY, k))
    on = store.search(QUERY, k, rerank=RerankSettings(max_replacements=most, merge_margin=margin))
    score = on.rerank.scores
    changed = [(old, new) for old, new in zip(off, ids(on), strict=True) if old != new]
    assert len(changed) <= most and len(set(ids(on))) == k
    assert all(new not in off and score[new] > score[old] + margin for old, new in changed)
    outside = max(score[name] for name in on.pool if name not in ids(on))
    assert len(changed) == most or not outside > min(score[name] for name in ids(on)) + margin
    assert on.rerank.status == ("swapped" if changed else "kept")


def test_with_no_challenger_no_model_runs(scripted):
    store, scorer = scripted([0.0] * 50, NOTES[:10])
    assert (store.search(QUERY, rerank=True).rerank.status, scorer.pools) == ("kept", [])


def test_reordering_sorts_the_whole_pool(scripted):
    store, _ = scripted(list(np.linspace(-3, 3, 50)))
    results = store.search(QUERY, 3, rerank=RerankSettings(reorder=True))
    assert (ids(results), results.rerank.status) == (results.pool[:-4:-1], "reordered")


def test_two_labels_give_the_softmax_of_the_second(scripted):
    store, _ = scripted([[1.0, 3.0]] * 50)
    assert store.search(QUERY, rerank=True)[0].rerank_score == pytest.approx(1 / (1 + math.exp(-2)))


@pytest.mark.parametrize(
    ("logits", "reason"),
    [
        ([math.nan] + [0.0] * 49, "non-finite"),
        ([0.0] * 49 + [math.inf], "non-finite"),
        ([[0.0, 1.0, 2.0]] * 50, "3 labels"),
        ([0.0] * 7, "ValueError"),
        (MemoryError("too large"), "MemoryError: too large"),
    ],
)
def test_a_failing_model_is_a_fallback(scripted, caplog, logits, reason):
    store, _ = scripted(logits)
    assert_falls_back(RerankSettings(), reason, caplog, store)


@pytest.mark.parametrize("name", FILES)
def test_one_flipped_byte_is_a_fallback_that_names_the_file(folder, caplog, name):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / name).write_bytes(content)
    assert_falls_back(RerankSettings(model_path=folder), name, caplog)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_a_fallback(folder, caplog, name):
    (folder / name).unlink()
    assert_falls_back(RerankSettings(model_path=folder, wide_top_k=20), name, caplog)


def test_other_reasons_to_fall_back(folder, caplog, monkeypatch):
    assert_falls_back(RerankSettings(model_path="org/model"), "never downloaded", caplog)
    assert_falls_back(RerankSettings(model_path=folder, sha256="0" * 64), "digest", caplog)
    (folder / "model.onnx").unlink()
    write_manifest(folder)
    monkeypatch.setattr("rerank.model.find_spec", lambda _: None)
    assert_falls_back(RerankSettings(model_path=folder), "`rerank` extra", caplog)
    (folder / "run_meta.json").write_text(json.dumps({RECIPE_KEY: {"version": 99}}))
    write_manifest(folder)
    assert_falls_back(RerankSettings(model_path=folder), "version 99", caplog)


def test_only_listed_files_inside_the_folder_are_read(folder):
    manifest = (folder / "SHA256SUMS").read_text()
    (folder / "tokenizer.json").write_text("not listed")
    assert "tokenizer.json" not in read_verified(folder, sha256(manifest.encode()).hexdigest())
    (folder / "SHA256SUMS").write_text(manifest + "0" * 64 + "  ../elsewhere\n")
    with pytest.raises(CheckpointError, match="outside the folder"):
        read_verified(folder)
    without = [line for line in manifest.splitlines() if "run_meta" not in line]
    (folder / "SHA256SUMS").write_text("\r\n".join(without))
    with pytest.raises(CheckpointError, match=r"run_meta\.json is not listed"):
        read_verified(folder)


def test_published_digests_stand_in_for_a_manifest(folder, monkeypatch):
    (folder / "SHA256SUMS").unlink()
    own = {name: sha256((folder / name).read_bytes()).hexdigest() for name in checkpoint._LYCHEEMEM}
    monkeypatch.setattr(checkpoint, "_LYCHEEMEM", own)
    assert read_verified(folder).keys() == own.keys()


def test_the_shipped_checkpoint_is_a_small_bert_tiny():
    files = read_verified(None)
    config = json.loads(files["config.json"])
    assert (config["num_hidden_layers"], config["hidden_size"]) == (2, 128)
    assert sum(map(len, files.values())) < 20_000_000


@pytest.mark.parametrize("form", ["context", "conversation"])
def test_onnxruntime_agrees_with_transformers_in_any_batch(folder, form):
    passages = [*UNRELATED[:9], "ok | a cat", "Réunion à Łódź 备份 🚀 [SEP]", "a long text " * 200]
    (folder / "run_meta.json").write_text(json.dumps({RECIPE_KEY: Recipe(form).to_json()}))
    write_manifest(folder)
    fast = model.load_model(folder, None, 2)
    (folder / "model.onnx").unlink()
    write_manifest(folder)
    slow = model.load_model(folder, None, 2)
    assert [type(one.scorer).__name__ for one in (fast, slow)] == ["OnnxScorer", "TorchScorer"]
    for query in ("Which cat was in the paper? | It was ok", "why " * 300):
        logits = fast.logits(query, passages)
        assert logits == pytest.approx(slow.logits(query, passages), abs=1e-3)
        assert logits == pytest.approx([fast.logits(query, [one])[0] for one in passages], abs=1e-4)


PIECES = st.text(st.characters(max_codepoint=127), max_size=8) | st.sampled_from(
    ["Dana's ", "kickboxing", "ERR-4012", "[SEP]", "é", "x" * 120, "word " * 45, " "]
)
PASSAGES = st.lists(PIECES, max_size=8).map("".join)
TOKENIZER = PairTokenizer(read_verified(None))


@settings(max_examples=500)
@given(PASSAGES, PASSAGES, st.integers(1, 3))
def test_the_quick_tokenizer_agrees_with_the_library(query, text, times):
    query, texts = query * times, [text, text * 2, query * times]
    assert TOKENIZER.encode(query, texts) == [TOKENIZER.encode_fully(query, one) for one in texts]


def shipped_logits(turn, earlier, texts):
    shipped = model.load_model(None, None, 1)
    pool = [Candidate(text, text, 0.0, text) for text in texts]
    return shipped.logits(*model_input(shipped.recipe.text, Asked(turn, earlier, "rrf"), pool))


def test_the_shipped_model_prefers_an_answer():
    passages = ["Dana: I adopted a beagle named Biscuit.", *UNRELATED]
    assert shipped_logits("What dog did Dana adopt?", [], passages).argmax() == 0


def test_the_shipped_model_reads_a_follow_up_with_the_message_before_it():
    passages = ["The piano cost 900 euros.", "The bicycle cost 400 euros."]
    for answer, thing in enumerate(["piano", "bicycle"]):
        earlier = [f"You bought the {thing} in May."]
        assert shipped_logits("How much did it cost?", earlier, passages).argmax() == answer


def test_the_shipped_checkpoint_has_a_blend_for_every_mode():
    blends = Recipe.from_files(read_verified(None)).blend
    assert blends.keys() == set(MODES) and all(one.logit > 0 for one in blends.values())


@pytest.mark.parametrize(
    ("value", "is_on"),
    [
        *((v, True) for v in ("1", "TRUE", "Yes", "on")),
        *((v, False) for v in ("0", "False", "no", "OFF", "")),
    ],
)
def test_the_switch(monkeypatch, value, is_on):
    monkeypatch.setenv(SWITCH, value)
    assert bool(Retriever(NOTES, embedder=False).search(QUERY).rerank.scores) == is_on


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MERGE_MARGIN", "nan"),
        ("WIDE_TOP_K", "0"),
        ("MAX_REPLACEMENTS", "1.5"),
        ("SHA256", "abc"),
        ("REORDER", "2"),
    ],
)
def test_a_malformed_variable_raises_only_while_it_is_on(monkeypatch, name, value):
    monkeypatch.setenv(f"TRANSFORMER_RERANK_{name}", value)
    assert Retriever().count() == Retriever(rerank=RerankSettings()).count() == 0
    monkeypatch.setenv(SWITCH, "1")
    with pytest.raises(ValueError, match=f"TRANSFORMER_RERANK_{name}"):
        Retriever()
    monkeypatch.setenv(SWITCH, "maybe")
    with pytest.raises(ValueError, match=SWITCH):
        Retriever()


def test_a_call_overrides_the_constructor_which_overrides_the_environment(monkeypatch):
    monkeypatch.setenv(SWITCH, "1")
    monkeypatch.setenv("TRANSFORMER_RERANK_WIDE_TOP_K", "25")
    off, on = (Retriever(NOTES, embedder=False, rerank=choice) for choice in (False, None))
    monkeypatch.setenv("TRANSFORMER_RERANK_WIDE_TOP_K", "30")

    def scored(store, **options):
        return len(store.search(QUERY, **options).rerank.scores)

    assert [scored(off), scored(off, rerank=True), scored(on), scored(on, rerank=False)] == [
        0,
        25,
        25,
        0,
    ]
    assert scored(on, rerank=RerankSettings()) == 50


def test_the_reranker_orders_a_prompt(scripted):
    store, _ = scripted([0] * 30 + [9] + [0] * 19)
    off = store.context(QUERY, min_relevance=0)
    on = store.context(QUERY, min_relevance=0, rerank=True)
    favourite = on.partition("\n")[0].rpartition("] ")[2]
    assert favourite in NOTES and favourite not in off
