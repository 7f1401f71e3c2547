"""A fact that a later memory replaces, in a search, in the prompt and in `remember`'s hints."""

import pytest
from support import UNRELATED, chat, ids

from retrieval import Retriever

CHATS = {
    "2025-01-10": (
        "I drive a Honda Jazz, and the engine light came on this morning",
        "Get the Jazz's fault code read before you drive it far.",
    ),
    "2025-02-03": ("Our cat Miso keeps scratching the sofa", "Put a scratching post beside it."),
    "2025-03-12": ("I work as a nurse at St Luke's", "Night shifts there must be tiring."),
    "2025-09-20": (
        "The head gasket went, so I scrapped it. I take the bus everywhere now",
        "Sorry about the car. Remember to cancel its insurance.",
    ),
    "2025-10-05": ("We also adopted a dog, Biscuit", "Introduce Biscuit to your home slowly."),
}
OLD_CAR, CAT, NO_CAR = "2025-01-10", "2025-02-03", "2025-09-20"


@pytest.fixture(scope="module")
def store():
    with Retriever(timezone="UTC") as made:
        made.add_many({"text": text, "timestamp": "2025-05-01"} for text in UNRELATED[5:])
        for day, said in CHATS.items():
            turns = zip((day, f"reply {day}"), chat(*said), strict=True)
            made.add_many(
                {"id": name, "text": one["content"], "speaker": one["role"]}
                | {"session": day, "timestamp": day}
                for name, one in turns
            )
        yield made


def test_a_fact_that_ends_in_other_words_goes_above_its_old_version(store):
    found = ids(store.search("what do I drive?"))
    assert found.index(NO_CAR) < found.index(OLD_CAR)
    assert store.explain("what do I drive?", NO_CAR).signals["replaces"] > 0
    assert store.explain("what do I drive?", OLD_CAR).signals["replaced"] < -0.5


def test_the_prompt_never_shows_the_old_version_alone(store):
    for budget in range(150, 900, 50):
        text = store.context("which oil does my Honda Jazz take?", budget)
        assert "scrapped" in text or "Jazz" not in text, budget
    assert "scrapped" in text and "Jazz" in text


@pytest.mark.parametrize("query", ["which car did I use to have?", "what did I drive in January?"])
def test_a_question_about_the_past_gets_the_old_version(store, query):
    assert store.search(query, now="2025-12-01")[0].id == OLD_CAR
    assert "Honda Jazz" in store.context(query, now="2025-12-01")


def test_a_second_pet_is_no_change(store):
    assert store.search("what is my cat called?")[0].id == CAT
    assert all(name in store.context("what pets do I have?") for name in ("Miso", "Biscuit"))


def test_a_version_that_a_filter_hides_is_not_shown(store):
    assert "scrapped" not in store.context("what do I drive?", where={"session": OLD_CAR})
    assert "scrapped" not in store.context("what do I drive?", as_of="2025-06-01")


def test_a_code_that_is_looked_up_beats_a_later_one_like_it():
    codes = [f"ERR-40{number}" for number in range(10, 22)]
    store = Retriever(
        {"text": f"Checkout failed with {code}", "timestamp": f"2026-03-{code[-2:]}"}
        for code in codes
    )
    assert [store.search(code)[0].text[-8:] for code in codes] == codes
