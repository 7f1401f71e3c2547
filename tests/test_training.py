import json

import numpy as np
import pytest
from retrieval.eval.datasets import load_dataset
from retrieval.eval.training.shipped.sources import EXAMPLES, embedder_sets, unseen_sets
from support import UNRELATED, write_lines

from rerank import RerankSettings
from rerank.checkpoint import read_verified
from rerank.inputs import BERT_INPUTS, DIVIDER, token_types
from rerank.model import load_model
from retrieval import Retriever
from retrieval.embed.encoder import Encoder

THINGS = "kettle ladder piano tent printer bicycle lamp fridge drill sofa heater camera".split()


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """In each scope, "zorp the X" is answered by where X is, which no model knows beforehand."""
    folder, memories, questions = tmp_path_factory.mktemp("labelled"), [], []
    for scope in "abcd":
        for thing in THINGS:
            notes = [
                f"The {thing} is old.",
                f"I like the {thing}.",
                f"Sam keeps his {thing} down in the cellar.",
            ]
            memories += [
                {"scope": scope, "id": f"{thing}{at}", "text": t} for at, t in enumerate(notes)
            ]
            questions.append(
                {"scope": scope, "question": f"zorp the {thing}", "evidence": [f"{thing}2"]}
            )
    write_lines(folder / "memories.jsonl", memories)
    return write_lines(folder / "questions.jsonl", questions).parent


def test_a_trained_reranker_is_complete_seeded_and_better(memsift, labelled, tmp_path):
    for name in ("one", "two"):
        memsift(
            "train",
            "reranker",
            labelled,
            "--output",
            tmp_path / name,
            "--epochs",
            4,
            "--learning-rate",
            1e-3,
        )
    files = read_verified(tmp_path / "one")
    assert files == read_verified(tmp_path / "two")
    assert files.keys() == read_verified(None).keys() - {"README.md"}
    meta = json.loads(files["run_meta.json"])
    [counts] = meta["held_out"]["memory"].values()
    assert (sum(meta["training_questions"].values()), counts["questions"]) == (36, 12)
    assert counts["first_hits_reordered"] > counts["first_hits"]
    assert (
        str(tmp_path.parent) not in files["run_meta.json"].decode() + files["config.json"].decode()
    )
    store = Retriever(UNRELATED, rerank=RerankSettings(model_path=tmp_path / "one"))
    assert len(store.search("a cat").rerank.scores) == 50


def test_a_deeper_model_with_a_teacher_exports_exactly(memsift, tmp_path):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from rerank.checkpoint import shipped_folder

    base = "cross-encoder/ms-marco-MiniLM-L6-v2"
    flags = ("--base", base, "--teacher", shipped_folder(), "--epochs", 1)
    questions = [
        {"scope": scope, "question": f"zorp the {thing}", "evidence": ["0"]}
        for scope in "abcd"
        for thing in THINGS[:2]
    ]
    memories = [
        {"scope": scope, "id": str(at), "text": f"Sam keeps his {thing} in the cellar."}
        for scope in "abcd"
        for at, thing in enumerate(THINGS)
    ]
    write_lines(tmp_path / "memories.jsonl", memories)
    write_lines(tmp_path / "questions.jsonl", questions)
    folder = tmp_path / "trained"
    memsift("train", "reranker", tmp_path, "--output", folder, *flags)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    pairs = tokenizer(["a cat"] * 5, UNRELATED[:5], padding=True, return_tensors="pt")
    ids, sides, mask = (pairs[name].numpy() for name in BERT_INPUTS)
    sides[:] = token_types(ids, sides, mask, tokenizer.convert_tokens_to_ids(DIVIDER))
    expected = AutoModelForSequenceClassification.from_pretrained(folder)(**pairs).logits[:, 0]
    found = load_model(folder, None, 1).logits("a cat", UNRELATED[:5])
    assert found == pytest.approx(expected.tolist(), abs=1e-3)


def test_a_trained_embedder_loads_and_is_better(memsift, labelled, tmp_path):
    from sentence_transformers import SentenceTransformer

    printed = memsift(
        "train", "embedder", labelled, "--output", tmp_path, "--learning-rate", 2e-4, "--json"
    )
    figures = json.loads(printed.out)["held_out"]["dense"]["mrr"]
    assert figures["after"] > figures["before"] + 0.2
    expected = SentenceTransformer(str(tmp_path)).encode(UNRELATED[:3], normalize_embeddings=True)
    assert np.allclose(Encoder(tmp_path).documents(UNRELATED[:3]), expected, atol=1e-4)


def test_training_never_overwrites_a_folder(memsift, labelled):
    assert (
        "already holds"
        in memsift("train", "reranker", labelled, "--output", labelled, status=2).err
    )


def test_every_question_of_the_shipped_examples_has_evidence():
    examples = [load_dataset(path) for path in EXAMPLES.iterdir() if path.is_dir()]
    assert examples
    for part in examples:
        assert part.questions and all(question.evidence for question in part.questions)


def test_the_shipped_reranker_is_judged_on_scopes_that_neither_model_learns_from(datasets):
    def scopes(parts):
        return {(part.name, scope) for part in parts for scope in part.by_scope()}

    embedded = scopes(embedder_sets())
    trained, held = (scopes(unseen_sets(datasets, held_out=one)) for one in (False, True))
    assert trained and held and not trained & held and not embedded & (trained | held)
