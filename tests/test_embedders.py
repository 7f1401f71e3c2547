import shutil

import pytest
from support import WordEmbedder, texts

from retrieval import EmbedderError, Retriever
from retrieval.embed import backends
from retrieval.embed.base import DEFAULT_MODEL, STOCK_MODEL

TEXTS = ["Dana is allergic to peanuts.", "ok", "Die Rechnung wurde bezahlt. " * 12]


def test_a_store_knows_its_embedder_by_its_vectors(tmp_path):
    path = tmp_path / "m.db"
    Retriever(["red kettle"], store=path, embedder=WordEmbedder()).close()

    class Renamed(WordEmbedder):
        def embed_query(self, text):
            return super().embed_query(text) * 3 + 0.01

    assert texts(Retriever(store=path, embedder=Renamed()).search("kettle")) == ["red kettle"]
    for other in (Renamed(salt="other"), Renamed(dimensions=8), DEFAULT_MODEL):
        with pytest.raises(EmbedderError, match=r"WordEmbedder.*(Renamed|embedder-1).*reembed"):
            Retriever(store=path, embedder=other)
    with pytest.raises(EmbedderError, match="your own embedder"):
        Retriever(store=path).search("kettle")


def test_a_store_keeps_the_stock_model_until_it_is_moved_and_doctor_says_so(memsift, file):
    Retriever(TEXTS, store=file, embedder=STOCK_MODEL).close()
    with Retriever(store=file) as store:
        store.add("The kettle is red")
        assert store.search("nuts")[0].text == TEXTS[0]
    assert STOCK_MODEL in memsift("stats", "--store", file).out
    advice = f"memsift reembed --embedder {DEFAULT_MODEL}"
    assert advice in memsift("doctor", "--store", file).out
    memsift(*advice.split()[1:], "--store", file)
    assert advice not in memsift("doctor", "--store", file).out
    assert DEFAULT_MODEL in memsift("stats", "--store", file).out


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "SHA256SUMS"])
def test_the_shipped_model_is_refused_if_a_byte_of_it_has_changed(tmp_path, monkeypatch, name):
    copy = shutil.copytree(backends.default_folder(), tmp_path / "embedder")
    monkeypatch.setattr(backends, "default_folder", lambda: copy)
    assert len(backends.load_embedder(DEFAULT_MODEL).embed_query("kettle")) == 384
    with (copy / name).open("ab") as changed:
        changed.write(b"\n")
    with pytest.raises(EmbedderError, match=f"damaged.*{name}.*Install memsift again"):
        backends.load_embedder(DEFAULT_MODEL)


def test_keywords_only_can_read_a_store_with_vectors_but_not_add_text(tmp_path):
    Retriever(["red kettle"], store=tmp_path / "m.db", embedder=WordEmbedder()).close()
    store = Retriever(store=tmp_path / "m.db", embedder=False)
    assert texts(store.search("kettle")) == ["red kettle"]
    with pytest.raises(EmbedderError, match="embedder=False"):
        store.add("blue kettle")
    with pytest.raises(ValueError, match="needs an embedder"):
        store.search("kettle", mode="dense")


def test_truncated_dimensions_are_remembered(tmp_path):
    Retriever(TEXTS, store=tmp_path / "m.db", dimensions=128).close()
    assert (
        Retriever(store=tmp_path / "m.db").search("food to avoid", mode="dense")[0].text == TEXTS[0]
    )
    with pytest.raises(EmbedderError, match="128 dimensions"):
        Retriever(store=tmp_path / "m.db", dimensions=64)


def test_nothing_is_embedded_twice():
    class Counting(WordEmbedder):
        def embed_query(self, text):
            calls.append(text)
            return super().embed_query(text)

    calls = []
    store = Retriever(embedder=Counting())
    name = store.add("first turn", session="s")
    store.add("second turn", session="s")
    store.update(name, importance=0.3)
    store.search("which turn")
    store.search("which turn")
    assert [text for text in calls if "turn" in text] == ["first turn", "second turn", "which turn"]


@pytest.mark.parametrize("returned", [[[float("nan")] * 24], [], [[1.0, 2.0]], None, ["x"]])
def test_a_broken_embedder_writes_nothing(returned):
    embedder = WordEmbedder()
    embedder.embed_documents = lambda texts: returned
    store = Retriever(embedder=embedder)
    with pytest.raises(EmbedderError, match="WordEmbedder"):
        store.add("note")
    assert store.count() == 0
