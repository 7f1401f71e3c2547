import json
import random

import pytest
from retrieval.eval.datasets import DEMO, load_dataset
from retrieval.eval.datasets.model import Question
from retrieval.eval.datasets.public.generated import generate
from retrieval.eval.fitting.examples import assign_folds, gather
from retrieval.eval.workbench import Workbench, ask
from support import NOW, UNRELATED, WordEmbedder, sql, write_lines

from retrieval import Retriever
from retrieval.rank.weights import Weights


def test_a_gathered_example_ranks_as_a_search_does():
    for store, questions in Workbench(load_dataset(DEMO)).scopes():
        for question in questions:
            example = gather(store, question, "demo")
            scores = dict(
                zip(example.ids, example.scores(Weights.shipped(True).signals), strict=True)
            )
            hits = ask(store, question)
            assert not example.names or [scores[hit.id] for hit in hits] == pytest.approx(
                [hit.score for hit in hits], abs=1e-4
            )


def test_folds_keep_a_scope_together():
    asked = [("set", Question(str(n), f"s{n % 6}", f"q{n}", {})) for n in range(60)]
    folds = assign_folds(asked, 3, 0)
    assert len({(q.scope, fold) for (_, q), fold in zip(asked, folds, strict=True)}) == 6
    assert [folds.count(fold) for fold in range(3)] == [20] * 3


@pytest.fixture
def assistants_know_best(tmp_path):
    """A store whose labels want what the shipped weights do not: the assistant's turns."""
    subjects = sorted({m["text"] for m in generate("fit").memories})
    subjects = random.Random(0).sample(subjects, 40)
    memories = [
        {"id": f"{speaker}{at}", "text": text, "speaker": speaker}
        for at, text in enumerate(subjects)
        for speaker in ("user", "assistant")
    ]
    questions = [
        {"question": t, "evidence": [f"assistant{at}"], "now": NOW} for at, t in enumerate(subjects)
    ]
    questions += [{"question": text, "evidence": []} for text in UNRELATED[::5]]
    Retriever(memories, store=tmp_path / "m.db").close()
    return write_lines(tmp_path / "q.jsonl", questions), tmp_path / "m.db", subjects[0]


def test_tune_learns_a_users_labels_and_saves_them(memsift, tmp_path, assistants_know_best):
    questions, store, query = assistants_know_best

    def best(**options):
        return Retriever(store=store, **options).search(query, now=NOW)[0].memory.speaker

    report = json.loads(
        memsift("tune", questions, "--store", store, "--json", "--output", tmp_path / "w.json").out
    )
    assert report["metrics"]["hit@1"]["gain"]["low"] > 0.3
    assert report["threshold"]["tuned"]["kept"] == 1
    assert (best(), best(weights=tmp_path / "w.json")) == ("user", "assistant")
    assert "better" in memsift("tune", questions, "--store", store, "--save").out
    assert best() == "assistant"


def test_tune_refuses_too_few_questions(memsift, assistants_know_best):
    questions, store, _ = assistants_know_best
    questions.write_text(questions.read_text().splitlines()[0])
    assert "at least 20" in memsift("tune", questions, "--store", store, status=1).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2, "signals": {"meening": 1}}', "Did you mean 'meaning'"),
        ('{"version": 2, "signals": {"meaning": NaN}}', "must be a number"),
        ('{"version": 3}', "version"),
        ("[", "cannot be used"),
    ],
)
def test_a_bad_weights_file_is_named(tmp_path, content, message):
    (tmp_path / "w.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        Retriever(weights=tmp_path / "w.json", embedder=WordEmbedder())


@pytest.mark.parametrize("place", ["store", "file"])
def test_weights_for_the_first_release_give_way_to_the_shipped_ones(file, caplog, place):
    old, path = json.dumps({"version": 1, "signals": {"rare_term": 9}}), file.with_name("w.json")
    with Retriever(["a kettle", "a mug"], store=file, embedder=WordEmbedder()) as store:
        expected = store.search("kettle", now=NOW)
    path.write_text(old)
    if place == "store":
        sql(file, f"INSERT INTO settings VALUES ('weights', '{old}')")
    store = Retriever(
        store=file, embedder=WordEmbedder(), weights=path if place == "file" else None
    )
    assert store.search("kettle", now=NOW) == store.search("kettle", now=NOW) == expected
    assert ["memsift tune" in line for line in caplog.messages] == [True]


def test_tuned_weights_do_not_outlive_their_embedder(file, caplog):
    class Other(WordEmbedder):
        pass

    Retriever(["a kettle"], store=file, embedder=WordEmbedder()).close()
    tuned = {"version": 2, "embedder": "object WordEmbedder", "signals": {"keywords": 0}}
    sql(file, f"INSERT INTO settings VALUES ('weights', '{json.dumps(tuned)}')")
    store = Retriever(store=file, embedder=WordEmbedder())
    assert store.search("kettle")[0].signals["keywords"] == 0
    store.reembed(Other(salt="other"))
    assert store.search("kettle")[0].signals["keywords"] > 0
    assert ["memsift tune" in line for line in caplog.messages] == [True]
