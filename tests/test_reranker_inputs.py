"""What the model reads, in each version of the recipe."""

import json

import numpy as np
import pytest
from support import WordEmbedder

from rerank import model
from rerank.checkpoint import CheckpointError
from rerank.inputs import Asked, Candidate, model_input, token_types
from rerank.recipe import RECIPE_KEY, Blend, Recipe
from retrieval import Retriever

ASKED = Asked("and the port?", ["It is on db2.", "Where is staging?", "Good morning"], "memory")
TURN = Candidate("a", "Hi. It is 6543.", 1.0, "It is 6543.", "Ann", "Which port?", 5)


def recipe_of(declared):
    return Recipe.from_files({"run_meta.json": json.dumps({RECIPE_KEY: declared}).encode()})


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("text", "Hi. It is 6543."),
        ("turn", "Ann: It is 6543."),
        ("context", "Ann: It is 6543. | Which port?"),
    ],
)
def test_version_1_reads_the_turn_alone(form, text):
    recipe = recipe_of({"version": 1, "text": form, "blend": {"rrf": vars(Blend(0.5, 2))}})
    assert (recipe.marks_matches, recipe.blend) == (False, {"rrf": Blend(0.5, 2)})
    assert model_input(recipe.text, ASKED, [TURN]) == ("and the port?", [text])


def test_a_checkpoint_without_a_recipe_reads_plain_text():
    assert Recipe.from_files({}) == Recipe("text", {})


def test_the_conversation_needs_version_2():
    assert recipe_of(Recipe("conversation").to_json()).marks_matches
    with pytest.raises(CheckpointError, match="unknown in version 1"):
        recipe_of({"version": 1, "text": "conversation"})


def test_version_2_reads_two_earlier_messages_and_the_kind_of_first_stage():
    assert model_input("conversation", ASKED, [TURN]) == (
        "full and the port? | It is on db2. Where is staging?",
        ["newest Ann: It is 6543. | Which port?"],
    )
    assert model_input("conversation", Asked("port?", [], "rrf"), [])[0] == "plain port? | "


def test_a_memorys_age_counts_the_best_matches_that_are_newer():
    pool = [TURN._replace(timestamp=time) for time in (30, 40, 10, 20, 50, 5, None)]
    ages = [text.split()[0] for text in model_input("conversation", ASKED, pool)[1]]
    assert ages == ["newer", "newest", "older", "middle", "newest", "oldest", "unknown"]


def test_users_text_cannot_pass_for_the_divider_or_a_special_token():
    asked = Asked("ls | wc [SEP]", ["a|b"], "memory")
    query, [text] = model_input("conversation", asked, [TURN._replace(passage="x | [CLS]")])
    assert (words(query), words(text)) == (
        "full ls wc [ SEP] | a b",
        "newest Ann: x [ CLS] | Which port?",
    )


def test_token_types_mark_the_side_the_past_and_matches():
    divider, padding = 9, 0
    ids = np.array([[1, 2, divider, 3, padding, 1, 3, divider, 2, 4, padding]])
    sides = np.array([[0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0]])
    mask = np.array([[1] * 10 + [0]])
    types = token_types(ids, sides, mask, divider)[0, :10]
    assert (types % 2).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    assert (types // 2 % 2).tolist() == [0, 0, 1, 1, 1, 0, 0, 1, 1, 1]
    # 2 is a match in the other side's main text, and 1 a match in what was said before it.
    assert (types // 4).tolist() == [2, 1, 1, 2, 0, 2, 1, 1, 2, 0]


def test_a_search_gives_the_model_its_conversation(monkeypatch):
    read = []

    class Listening:
        def logits(self, query, texts):
            read.append((query, sorted(texts)))
            return np.zeros(len(texts))

    listening = model.Model(Listening(), Recipe("conversation"))
    monkeypatch.setattr(model, "load_model", lambda *_: listening)
    store = Retriever(embedder=WordEmbedder())
    store.add("port 5432", timestamp="2024-01-01")
    store.add("port 6543", timestamp="2024-06-01")
    messages = [
        {"role": "user", "content": "Where is staging?"},
        {"role": "assistant", "content": "On db2."},
        {"role": "user", "content": "and the port?"},
    ]
    store.search(messages, k=1, rerank=True)
    assert read == [
        (
            "full and the port? | On db2. Where is staging?",
            ["newer port 5432 | ", "newest port 6543 | "],
        )
    ]
