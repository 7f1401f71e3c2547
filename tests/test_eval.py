import gzip
import json
import zipfile
from statistics import fmean

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from retrieval.eval.datasets import DEMO, load_dataset
from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import interval, measure
from retrieval.eval.prompts import judge
from support import write_lines

from retrieval import Memory, Retriever
from retrieval.context.builder import Context

NAMES = st.sampled_from([f"d{number}" for number in range(25)])
TREC = {
    "hit@1": "success_1",
    "hit@5": "success_5",
    "hit@10": "success_10",
    "recall@10": "recall_10",
    "mrr": "recip_rank",
    "ndcg@10": "ndcg_cut_10",
}


def trec_eval(qrels, run):
    wanted = {"success", "recall", "recip_rank", "ndcg_cut"}
    found = pytrec_eval.RelevanceEvaluator(qrels, wanted).evaluate(run).values()
    return {ours: fmean(one[theirs] for one in found) for ours, theirs in TREC.items()}


def runs_of(printed):
    return json.loads(printed.out)["datasets"][0]["runs"]


@given(
    st.lists(NAMES, unique=True, min_size=1), st.dictionaries(NAMES, st.integers(1, 3), min_size=1)
)
def test_metrics_equal_trec_eval(ranking, evidence):
    expected = trec_eval({"q": evidence}, {"q": {name: -at for at, name in enumerate(ranking)}})
    found = measure(ranking, evidence, 10)
    assert {name: found[name] for name in TREC} == pytest.approx(expected)


def test_an_interval_is_about_two_standard_errors():
    assert interval([1] * 200 + [0] * 200) == pytest.approx((0.5, 0.451, 0.549), abs=0.006)
    assert interval([0] * 9) == (0, 0, 0)


def test_the_table_has_every_row_and_trec_files_agree_with_it(memsift, tmp_path):
    runs = runs_of(memsift("eval", DEMO, "--json", "--trec", tmp_path))
    names = ["plain", "lexical", "dense", "rrf", "memory", "rrf+rerank", "memory+rerank"]
    assert [(run["name"], run["reranked"]) for run in runs] == [(n, "+" in n) for n in names]
    for run in runs[1:]:
        against = run["comparison"]
        change = (
            run["metrics"]["hit@10"] - runs[names.index(against["baseline"])]["metrics"]["hit@10"]
        )
        assert against["differences"]["hit@10"]["mean"] == pytest.approx(change)
        assert against["net"] == len(against["added"]) - len(against["lost"])
    qrels = pytrec_eval.parse_qrel(next(tmp_path.glob("*qrels*")).read_text().splitlines())
    ranked = pytrec_eval.parse_run((tmp_path / "demo.3.dense.run").read_text().splitlines())
    assert trec_eval(qrels, ranked) == pytest.approx(
        {name: runs[2]["metrics"][name] for name in TREC}
    )


def test_the_margin_sweep_agrees_with_a_real_run(memsift):
    specs = ("--config", "dense", "--config", "dense,margin=0.3", "--config", "dense,margin=0")
    _, usual, eager = runs_of(memsift("eval", DEMO, "-k", 2, "--json", *specs))
    swept = usual["margin_sweep"][0]
    assert (swept["margin"], swept["net"]) == (0, eager["comparison"]["net"])
    assert swept["added"] == len(eager["comparison"]["added"]) > 0


def test_a_run_that_fell_back_is_never_called_reranked(memsift, tmp_path):
    specs = ("--config", "rrf", "--config", f"rrf,checkpoint={tmp_path},name=reranked")
    printed = memsift("eval", DEMO, "--json", "--fail-if-worse", *specs, status=3)
    run = runs_of(printed)[1]
    assert (run["name"], run["reranked"]) == ("rrf (fell back)", False)
    assert "did not run" in printed.err


def test_gates_set_the_exit_status(memsift):
    memsift("eval", DEMO, "--config", "memory", "--fail-under", "hit@10=0.8")
    assert (
        "under 1"
        in memsift("eval", DEMO, "--config", "dense", "--fail-under", "hit@1=1", status=3).err
    )
    specs = ("--config", "memory", "--config", "dense,dimensions=2")
    assert "significantly worse" in memsift("eval", DEMO, "--fail-if-worse", *specs, status=3).err


@pytest.fixture
def labelled(tmp_path):
    memories = [{"id": 1, "text": "the kettle is red"}, {"id": 2, "text": "lunch is at noon"}]
    questions = [
        {"id": "a", "question": "kettle <script>alert(1)</script>", "evidence": [2, "ghost"]},
        {"id": "b", "question": "lunch", "evidence": ["phantom"]},
        {"id": "c", "question": "lunch", "evidence": ["2"]},
        {"id": "d", "question": "violin rosin", "evidence": []},
    ]
    write_lines(tmp_path / "set" / "memories.jsonl", memories)
    return write_lines(tmp_path / "set" / "questions.jsonl", questions).parent


def test_evidence_that_names_nothing_is_reported(memsift, labelled):
    printed = memsift("eval", labelled, "--no-rerank", "--details", "--questions")
    assert "ghost (a), phantom (b). 1 question(s) had no other evidence" in printed.err
    assert "2 questions, 2 memories" in printed.out
    assert "rejects 100% of the 1 without evidence" in printed.err


def test_misses_are_classed(memsift, labelled):
    runs = runs_of(
        memsift("eval", labelled, "-k", 1, "--json", "--config", "lexical", "--config", "dense")
    )
    assert [[len(kind) for kind in run["misses"].values()] for run in runs] == [[1, 0], [0, 1]]


def test_the_report_is_one_page_in_which_text_stays_text(memsift, labelled, tmp_path):
    memsift("eval", labelled, "-k", 1, "--report", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<svg" in page
    assert not any(marker in page for marker in ("<script", "http", "src="))


def test_questions_can_be_asked_of_a_store(memsift, labelled, tmp_path):
    Retriever(load_dataset(labelled).memories, store=tmp_path / "m.db", embedder=False).close()
    runs = runs_of(
        memsift("eval", labelled / "questions.jsonl", "--store", tmp_path / "m.db", "--json")
    )
    assert [(run["name"], run["metrics"]["hit@1"]) for run in runs[:2]] == [
        ("lexical", 0.5),
        ("memory", 0.5),
    ]


def test_files_read_alike_however_they_were_saved(labelled):
    clean, path = load_dataset(labelled), labelled / "questions.jsonl"
    text = path.read_text().replace("\n", "\r\n\r\n")
    for content in (text.encode("utf-8-sig"), text.encode("utf-16"), gzip.compress(text.encode())):
        path.write_bytes(content)
        assert load_dataset(labelled) == clean
    path.write_text(text + '{"question": "x"}')
    with pytest.raises(ValueError, match=r"questions\.jsonl, line 9: 'evidence' is missing"):
        load_dataset(labelled)


def test_questions_can_be_a_spreadsheet(labelled):
    (labelled / "questions.jsonl").unlink()
    rows = ["My labels", "Question;Evidence;Now", "kettle or lunch;1, 2;25.03.2026", "violins;;"]
    (labelled / "questions.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    assert [(q.text, list(q.evidence), q.now) for q in load_dataset(labelled).questions] == [
        ("kettle or lunch", ["1", "2"], "2026-03-25T00:00:00"),
        ("violins", [], None),
    ]


def test_beir_reads_alike_from_a_folder_and_a_zip(tmp_path):
    folder = tmp_path / "tiny"
    write_lines(folder / "corpus.jsonl", [{"_id": "d1", "title": "T", "text": "body"}])
    write_lines(
        folder / "queries.jsonl", [{"_id": "q1", "text": "what"}, {"_id": "q2", "text": "other"}]
    )
    (folder / "qrels").mkdir()
    (folder / "qrels" / "test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td1\t2\nq2\td1\t0\n")
    with zipfile.ZipFile(tmp_path / "tiny.zip", "w") as archive:
        for path in folder.rglob("*.*"):
            archive.write(path, path.relative_to(tmp_path))
    dataset = load_dataset(folder)
    assert dataset == load_dataset(tmp_path / "tiny.zip")
    assert (dataset.memories[0]["text"], [q.evidence for q in dataset.questions]) == (
        "T\nbody",
        [{"d1": 2}],
    )


def test_a_beir_query_does_not_find_itself_and_a_zip_of_several_sets_is_refused(tmp_path, memsift):
    folder, question = tmp_path / "forum", {"_id": "q", "text": "prune a pear tree"}
    others = [{"_id": f"n{n}", "text": f"other words {n}"} for n in range(5)]
    write_lines(folder / "corpus.jsonl", [question, {"_id": "d", "text": "prune a pear"}, *others])
    write_lines(folder / "queries.jsonl", [question])
    (folder / "qrels").mkdir()
    (folder / "qrels" / "test.tsv").write_text("q\td\t1\n")
    memsift("eval", folder, "--embedder", "none", "--trec", tmp_path / "trec")
    firsts = [path.read_text().split()[2] for path in (tmp_path / "trec").glob("*.run")]
    assert set(firsts) == {"d"}
    with zipfile.ZipFile(tmp_path / "forums.zip", "w") as archive:
        for name in ("gis", "tex"):
            archive.write(folder / "corpus.jsonl", f"forums/{name}/corpus.jsonl")
    with pytest.raises(ValueError, match="2 data sets: forums/gis/, forums/tex/"):
        load_dataset(tmp_path / "forums.zip")


def test_a_question_may_have_a_filter_also_in_a_cell(tmp_path, memsift):
    memories = [{"id": name, "text": "tea", "speaker": name} for name in ("Al", "Dana")]
    write_lines(tmp_path / "memories.jsonl", memories)
    rows = ["question,evidence,where", 'tea,Dana,"{""speaker"": ""Dana""}"', "tea,Al,at home"]
    (tmp_path / "questions.csv").write_text("\n".join(rows))
    assert [one.where for one in load_dataset(tmp_path).questions] == [{"speaker": "Dana"}, None]
    memsift("eval", tmp_path, "--trec", tmp_path / "trec")
    lines = [one for run in tmp_path.glob("trec/*.run") for one in run.read_text().splitlines()]
    assert {line.split()[2] for line in lines if "/q1 " in line} == {"Dana"}


def test_longmemeval_and_hotpotqa_are_read_as_published(tmp_path):
    turns = [
        {"role": "user", "content": "I ran 5k", "has_answer": True},
        {"role": "assistant", "content": "Good"},
    ]
    longmemeval = {
        "question_id": "x",
        "question_type": "single-session-user",
        "question": "How far did I run?",
        "question_date": "2023/05/30 (Tue) 23:40",
        "haystack_dates": ["2023/05/20 (Sat) 02:21"],
        "haystack_sessions": [turns],
    }
    hotpotqa = {
        "_id": "y",
        "question": "Q?",
        "supporting_facts": [["A", 1]],
        "context": [["A", ["One.", " Two."]]],
    }
    (tmp_path / "both.json").write_text(json.dumps([longmemeval, hotpotqa]))
    dataset = load_dataset(tmp_path / "both.json")
    text_of = {memory["id"]: memory["text"] for memory in dataset.memories}
    assert [[text_of[name] for name in q.evidence] for q in dataset.questions] == [
        ["I ran 5k"],
        ["A: Two."],
    ]
    assert (dataset.questions[0].now, dataset.memories[0]["timestamp"]) == (
        "2023-05-30T23:40:00",
        "2023-05-20T02:21:00",
    )


def test_the_original_locomo_gives_the_usual_questions(datasets):
    original, prepared = (
        load_dataset(datasets / name) for name in ("original/locomo10.json", "locomo")
    )
    assert (len(original.memories), len(original.questions)) == (5882, 1536)
    assert sorted(q.text.strip() for q in original.questions) == sorted(
        q.text.strip() for q in prepared.questions
    )


def test_context_stale_and_the_prompt_are_scored(memsift, tmp_path):
    memories = [
        {"id": "db", "text": "The staging database listens on port 6543"},
        {"id": "mail", "text": "The mail relay listens on port 587"},
        {"id": "old", "text": "Deploy day is Tuesday", "timestamp": "2026-01-05"},
        {"id": "new", "text": "Deploy day is Thursday", "timestamp": "2026-06-05"},
    ]
    questions = [
        {
            "question": "which port?",
            "evidence": [name],
            "context": [{"role": "user", "content": said}],
        }
        for name, said in (
            ("db", "I need the staging database"),
            ("mail", "The mail relay is down"),
        )
    ]
    questions += [
        {"question": "which day do we deploy?", "evidence": ["new"], "stale": ["old"]},
        {"question": "violin rosin brands", "evidence": []},
    ]
    write_lines(tmp_path / "memories.jsonl", memories)
    write_lines(tmp_path / "questions.jsonl", questions)
    [run] = json.loads(memsift("eval", tmp_path, "--config", "memory", "--json").out)["datasets"][
        0
    ]["runs"]
    assert (run["metrics"]["hit@1"], run["stale"]) == (1, {"questions": 1, "evidence_first": 1})
    assert (run["context"]["answered"], run["context"]["silent"]) == (1, 1)
    assert 30 < run["context"]["size"] < 300 and run["threshold"]["answer_kept"] == 1
    assert "answered" in memsift("eval", tmp_path, "--config", "memory").out
    questions[0]["context"] = [{"role": "user"}]
    write_lines(tmp_path / "questions.jsonl", questions)
    assert "line 1: Message 0 has no content" in memsift("eval", tmp_path, status=1).err


def test_a_prompt_is_judged_by_its_quotes_as_whole_words_and_else_by_ids():
    quotes = {"quotes": ["port 6543"], "stale_quotes": ["port 5432"]}
    asked = Question("q", "s", "which port?", {"new": 1}, stale=["old"], **quotes)

    def judged(text, ranking=(), question=asked):
        return judge(question, Context(text, [Memory("x", id="new")], None), ranking)

    assert judged("PORT: 6543!", ["new", "old"]) == {
        "size": 11,
        "answered": True,
        "outdated": False,
        "current": True,
    }
    assert not judged("port 65432")["answered"] and judged("port 5432")["outdated"]
    assert not judged("port 5432, then port 6543")["outdated"]
    assert not judged("", ["old", "new"])["current"] and not judged("")["current"]
    assert judged("", question=Question("q", "s", "?", {"new": 1}, "still-true"))["kept"]
    assert judged("x", question=Question("q", "s", "?", {})) == {"size": 1, "silent": False}
