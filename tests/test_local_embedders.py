"""Models in folders and on the hub, against sentence-transformers. Most are tiny and untrained."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from support import UNRELATED, run_python, texts

from retrieval import EmbedderError, Retriever
from retrieval.embed.backends import load_embedder, load_on_torch
from retrieval.embed.base import DEFAULT_MODEL, MULTILINGUAL_MODEL, STOCK_MODEL
from retrieval.embed.encoder import Encoder
from retrieval.embed.hub import TOKENIZER_FILE, WEIGHTS_FILE, fetch_stock_model
from retrieval.embed.layout import POOLING_FLAGS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Dana is allergic to peanuts.", "ok", "Die Rechnung wurde bezahlt. " * 12]
PROMPTS = {"query": "find this: ", "document": "a note: "}


def edit(path, **changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps({k: v for k, v in (old | changes).items() if v is not None}))


def save_tiny(folder, kind, config):
    import torch
    from transformers import BertTokenizer

    torch.manual_seed(0)
    kind(config).save_pretrained(folder)
    BertTokenizer.from_pretrained(MINILM).save_pretrained(folder)
    return folder


def reference(folder):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu")
    query = model.encode_query(TEXTS[:1], normalize_embeddings=True)
    return np.concatenate([query, model.encode_document(TEXTS, normalize_embeddings=True)])


def vectors(embedder):
    encoder = Encoder(embedder)
    return np.array([encoder.query(TEXTS[0]), *encoder.documents(TEXTS)])


def encoded(name, texts):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device="cpu").encode(texts, normalize_embeddings=True)


def test_the_stock_model_is_minilm():
    assert np.vecdot(Encoder(STOCK_MODEL).documents(TEXTS), encoded(MINILM, TEXTS)).min() > 0.95


@pytest.mark.parametrize("name", [DEFAULT_MODEL, STOCK_MODEL])
def test_a_quantised_models_vector_does_not_depend_on_its_batch(name):
    encoder = Encoder(name)
    assert np.array_equal(encoder.documents(TEXTS), [encoder.documents([one])[0] for one in TEXTS])


@pytest.mark.parametrize(
    ("name", "query", "document"),
    [("intfloat/e5-small-v2", "query: ", "passage: "), (MULTILINGUAL_MODEL, "", "")],
)
def test_hub_models_agree_with_sentence_transformers(name, query, document):
    encoder = Encoder(name)
    expected = encoded(name, [query + TEXTS[0], *(document + text for text in TEXTS)])
    assert np.allclose([encoder.query(TEXTS[0]), *encoder.documents(TEXTS)], expected, atol=1e-4)


def test_a_bare_encoder_gets_mean_pooling(tmp_path):
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    source = snapshot_download(MINILM, allow_patterns=files)
    for name in files:
        shutil.copy(f"{source}/{name}", tmp_path)
    assert np.allclose(Encoder(tmp_path).documents(TEXTS), encoded(MINILM, TEXTS), atol=1e-4)


def test_a_german_question_finds_an_english_memory():
    store = Retriever([*UNRELATED, "Dana is allergic to peanuts"], embedder=MULTILINGUAL_MODEL)
    for query in ("Wer hat eine Erdnussallergie?", "她对什么过敏"):
        assert store.search(query)[0].text == "Dana is allergic to peanuts"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A BERT with CLS pooling, a projection and prefixes, with both kinds of weights."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel

    from retrieval.embed.export import write_model, write_onnx

    sizes = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.5}
    config = BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    bare, saved, written = (tmp_path_factory.mktemp(name) for name in ("bare", "saved", "tiny"))
    encoder = Transformer(str(save_tiny(bare, BertModel, config)), max_seq_length=40)
    modules = [encoder, Pooling(16, "cls"), Dense(16, 12)]
    SentenceTransformer(modules=modules, prompts=PROMPTS, device="cpu").save(str(saved))
    model = load_on_torch(str(saved))
    write_model(model, written)
    write_onnx(model, written)
    assert np.allclose(reference(written), reference(saved), atol=1e-5)
    return written


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.mark.parametrize("pools_prefix", [True, False])
def test_both_runtimes_follow_every_pooling_as_sentence_transformers_does(folder, pools_prefix):
    edit(folder / "1_Pooling/config.json", include_prompt=pools_prefix)
    if not pools_prefix:
        edit(folder / "1_Pooling/config.json", **dict.fromkeys(POOLING_FLAGS, True))
        listed = folder / "modules.json"
        listed.write_text(json.dumps(json.loads(listed.read_text())[:2]))
    expected = reference(folder)
    for model, runtime in [(load_embedder, "onnxruntime"), (load_on_torch, "torch")]:
        loaded = model(str(folder))
        assert loaded.runtime == runtime
        assert np.allclose(vectors(loaded), expected, atol=1e-4)


def test_a_store_made_on_torch_opens_without_it(folder, file):
    Retriever(UNRELATED, store=file, embedder=load_on_torch(str(folder))).close()
    program = """
        from retrieval import Retriever
        with Retriever(store=sys.argv[1]) as store:
            store.add("the kettle is red")
            print(store.search("kettle")[0].text)
        assert not {"torch", "transformers"} & sys.modules.keys()
    """
    done = run_python(program, file)
    assert (done.stdout, done.stderr) == ("the kettle is red\n", "")


def test_a_prefix_does_not_shift_the_tokens(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in (TOKENIZER_FILE, WEIGHTS_FILE):
        shutil.copy(fetch_stock_model() / name, tmp_path / name)
    assert np.array_equal(vectors(f"{tmp_path}?pooling=mean"), vectors(STOCK_MODEL))
    encoder = Encoder(f"{tmp_path}?pooling=mean&query=find this: &document=a note: ")
    assert sorted(encoder.query_tokens("red kettle").terms) == [["kettl"], ["red"]]
    assert len(encoder.passages(["the red kettle"])[1][0]) == 2 * 384 // 8


def test_the_name_can_state_what_the_folder_does_not(folder, caplog):
    expected = vectors(folder)
    (folder / "config_sentence_transformers.json").unlink()
    assert not np.allclose(vectors(folder), expected, atol=1e-2)
    assert np.allclose(vectors(f"{folder}?query=find this: &document=a note: "), expected)
    assert not caplog.text
    (folder / "modules.json").unlink()
    guessed = vectors(folder)
    assert "does not state its pooling" in caplog.text
    assert not np.allclose(vectors(f"{folder}?pooling=cls"), guessed, atol=1e-2)
    with pytest.raises(EmbedderError, match=r"one of cls, .* not 'average'"):
        vectors(f"{folder}?pooling=average")


def test_a_moved_folder_is_given_to_the_store_by_reembed(folder, file, memsift):
    Retriever(["the kettle is red"], store=file, embedder=folder).close()
    moved = folder.rename(folder.with_name("moved"))
    assert "does not exist" in memsift("search", "kettle", "--store", file, status=1).err
    memsift("reembed", "--store", file, "--embedder", moved)
    assert texts(Retriever(store=file).search("kettle", mode="dense")) == ["the kettle is red"]


def test_a_graph_that_is_no_encoder_gives_way_to_torch(folder):
    import onnx

    expected, graph = vectors(folder), onnx.load(folder / "onnx/model.onnx")
    graph.graph.node.append(onnx.helper.make_node("Identity", ["last_hidden_state"], ["logits"]))
    graph.graph.output[0].name = "logits"
    onnx.save(graph, folder / "onnx/model.onnx")
    assert np.allclose(vectors(folder), expected, atol=1e-4)
    (folder / "model.safetensors").unlink()
    with pytest.raises(EmbedderError, match="none of the outputs"):
        vectors(folder)


def test_a_module_without_its_config_is_refused(folder):
    (folder / "1_Pooling/config.json").unlink()
    with pytest.raises(EmbedderError, match=r"1_Pooling, which has no config\.json"):
        vectors(folder)


def test_missing_weights_are_refused_but_for_the_pooler(folder):
    from safetensors.numpy import load_file, save_file

    def drop(part):
        weights = load_file(folder / "model.safetensors")
        save_file({k: v for k, v in weights.items() if part not in k}, folder / "model.safetensors")

    expected = vectors(folder)
    shutil.rmtree(folder / "onnx")
    drop("pooler")
    assert np.allclose(vectors(folder), expected, atol=1e-4)
    drop("intermediate")
    with pytest.raises(EmbedderError, match=r"intermediate\.dense\.bias is missing"):
        vectors(folder)


def test_a_bert_that_does_not_name_its_type_loads(folder):
    expected = vectors(folder)
    shutil.rmtree(folder / "onnx")
    edit(folder / "config.json", model_type=None, architectures=None)
    assert np.allclose(vectors(folder), expected, atol=1e-4)


def test_a_t5_is_loaded_as_an_encoder(tmp_path):
    from transformers import T5Config, T5EncoderModel

    config = T5Config(vocab_size=30522, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    save_tiny(tmp_path, T5EncoderModel, config)
    assert np.allclose(vectors(tmp_path), reference(tmp_path), atol=1e-4)


def test_agentrank_is_refused_unless_the_bare_encoder_is_asked_for(folder):
    (folder / "agentrank_components.pt").touch()
    with pytest.raises(EmbedderError, match=r"as an object.*\?pooling=mean"):
        vectors(folder)
    assert vectors(f"{folder}?pooling=mean").shape == (4, 12)


def test_a_partly_cached_model_is_completed_and_then_needs_no_network(tmp_path):
    # These are what transformers fetches, one by one. Nothing in them states the pooling.
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        cached = Path(hf_hub_download(MINILM, name))
        copy = tmp_path / "hub" / cached.relative_to(cached.parents[3])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(cached.resolve())
    shutil.copytree(cached.parents[2] / "refs", copy.parents[2] / "refs")
    program = """
        from retrieval.embed.model_files import find_files
        print((find_files(sys.argv[1]).fetch(None) / "1_Pooling/config.json").exists())
    """

    def run(offline):
        caches = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
        }
        done = run_python(program, MINILM, HF_HUB_OFFLINE=offline, **caches)
        return done.stdout.strip(), "is whole" in done.stderr

    assert [run("1"), run("0"), run("1")] == [("False", True), ("True", False), ("True", False)]


def test_weights_beside_a_graph_are_fetched_whatever_their_name(folder, tmp_path, monkeypatch):
    import onnx

    from retrieval.embed.export import write_onnx
    from retrieval.embed.model_files import ModelFiles

    write_onnx(load_on_torch(str(folder)), folder)
    graph = folder / "onnx/model.onnx"
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="weights.bin")
    (folder / "onnx/model_O4.onnx").write_text("Another graph, which is not needed.")
    names = [one.relative_to(folder).as_posix() for one in folder.rglob("*") if one.is_file()]
    cache = tmp_path / "cache"

    def download(_, revision, allow_patterns):
        for name in allow_patterns:
            (cache / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, cache / name)
        return cache

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    ModelFiles("someone/model", names, None).fetch("onnx/model.onnx")
    assert {one.name for one in (cache / "onnx").iterdir()} == {"model.onnx", "weights.bin"}
    assert np.allclose(vectors(str(cache)), vectors(str(folder)))
