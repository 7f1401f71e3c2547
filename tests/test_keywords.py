import math
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi
from support import MODES, WordEmbedder, ids, texts

from retrieval import Retriever
from retrieval.text.passages import PASSAGE_BYTES, split_passages
from retrieval.text.terms import terms

both_modes = pytest.mark.parametrize("mode", ["lexical", "memory"])
UNSPACED = [
    "仓库的备份每周三执行",
    "会議室の予約は金曜日です",
    "배포는 목요일에 합니다",
    "新版gateway已经上线",
]
CODES = [
    "Checkout failed with ERR-4012.",
    "Checkout failed with ERR-4021.",
    "Shelf 7b holds 4012 labels",
    "Parser is in C++",
    "Billing is in C#",
]


@both_modes
def test_words_are_found_in_scripts_without_spaces(mode):
    retriever = Retriever(UNSPACED)
    for query, text in zip(["备份", "予約", "배포", "gateway"], UNSPACED, strict=True):
        assert retriever.search(query, mode=mode)[0].text == text


@both_modes
def test_accents_fold_and_text_comes_back_unchanged(mode):
    decomposed = unicodedata.normalize("NFD", "Réunion à Montréal")
    retriever = Retriever([decomposed, "Warehouse in Łódź"])
    for query in ("reunion montreal", unicodedata.normalize("NFC", "Réunion")):
        assert retriever.search(query, mode=mode)[0].text.encode() == decomposed.encode()
    assert retriever.search("lodz", mode=mode)[0].text == "Warehouse in Łódź"


@both_modes
def test_codes_are_terms(mode):
    retriever = Retriever(CODES)
    wanted = {"ERR-4012": 0, "err-4012?": 0, "ERR 4012": 0, "7b": 2, "C++": 3, "C#": 4}
    for query, at in wanted.items():
        assert retriever.search(query, mode=mode)[0].text == CODES[at], query


@pytest.mark.parametrize("mode", MODES)
def test_a_query_has_no_syntax(store, mode):
    store.add_many(["a half quoted line", "path a/b:c", "NOT a bracket"])
    for query in ('"half quoted', "a/b:c*", "NOT (", "'; DROP TABLE memories; --"):
        assert len(store.search(query, mode=mode)) <= 3
    assert store.search('"half quoted', mode=mode)[0].text == "a half quoted line"


@both_modes
def test_an_emoji_does_not_hide_its_word(mode):
    retriever = Retriever(["🚀launch moved to spring", "lunch is at noon"])
    assert retriever.search("launch", mode=mode)[0].text == "🚀launch moved to spring"


@pytest.mark.parametrize("bad", ["a\0b", "a\ud800b"])
def test_nul_and_lone_surrogates_are_refused_before_any_write(store, bad):
    for item in ({"text": bad}, {"text": "x", "metadata": {"k": bad}}, {"text": "x", "id": bad}):
        with pytest.raises(ValueError, match=r"NUL|surrogate"):
            store.add_many(["fine", item])
    with pytest.raises(ValueError, match=r"NUL|surrogate"):
        store.search(bad)
    assert store.count() == 0


def test_forms_of_a_word_share_a_term():
    assert terms("Running runs ran") == ["run"] * 3
    assert terms("Dana's 1,200 cats") == terms("dana 1200 cat")


class PositiveIdf(BM25Okapi):
    def _calc_idf(self, documents_with):
        for word, count in documents_with.items():
            self.idf[word] = math.log1p((self.corpus_size - count + 0.5) / (count + 0.5))


WORDS = st.sampled_from(["kettle", "boiler", "running", "runs", "ERR-4012", "备份", "tin", "café"])
LINES = st.lists(WORDS, min_size=1, max_size=8).map(" ".join)


@given(st.lists(LINES | LINES.map(lambda line: f"{line}. " * 60), min_size=2, max_size=12), LINES)
def test_scores_equal_rank_bm25(documents, query):
    retriever = Retriever(embedder=False)
    names = retriever.add_many(documents[:-1]) + retriever.add_many(documents[-1:])
    retriever.search(query)
    retriever.delete(names.pop(0))
    oracle = PositiveIdf([terms(text) for text in documents[1:]], k1=0.9, b=0.4)
    scores = oracle.get_scores(list(dict.fromkeys(terms(query))))
    expected = {name: score for name, score in zip(names, scores, strict=True) if score > 0}
    found = retriever.search(query, 20, mode="lexical")
    assert {hit.id: hit.score for hit in found} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("count", [1, 2, 4])
@both_modes
def test_a_word_in_every_memory_still_scores(count, mode):
    matching = [f"the kettle is on shelf {number}" for number in range(count)]
    retriever = Retriever(matching)
    assert [hit.score > 0 for hit in retriever.search("kettle", mode="lexical")] == [True] * count
    retriever.add("the teapot is on a shelf")
    assert set(texts(retriever.search("kettle", count, mode=mode))) == set(matching)


def test_rrf_is_the_textbook_sum():
    retriever = Retriever([f"w{a} w{a % 5} w{a % 7}" for a in range(30)], embedder=WordEmbedder())
    expected = {}
    for mode in ("dense", "lexical"):
        for rank, name in enumerate(ids(retriever.search("w3 w4", 30, mode=mode)), 1):
            expected[name] = expected.get(name, 0) + 1 / (60 + rank)
    found = retriever.search("w3 w4", 30, mode="rrf")
    assert {hit.id: hit.score for hit in found} == pytest.approx(expected)


@given(st.lists(st.text(max_size=40), min_size=1, max_size=8), st.integers(1, 60))
def test_passages_cover_any_text_exactly(pieces, repeats):
    text = "".join(pieces) * repeats
    passages = [text[start:end] for start, end in split_passages(text)]
    assert "".join(passages) == text
    assert max(len(one.encode()) for one in passages) <= PASSAGE_BYTES
