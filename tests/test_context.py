"""What reaches the prompt."""

import textwrap
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MODES, UNRELATED, chat

from retrieval import Retriever
from retrieval.text.sentences import split_sentences


@pytest.fixture(scope="module")
def retriever():
    with Retriever(scope=None, timezone="UTC") as made:
        yield made


@pytest.fixture
def notes(retriever, request):
    """Stores some memories beside unrelated ones, and gives the `context` of their scope."""

    def store(*items):
        scope = request.node.name
        filler = ({"text": text, "timestamp": "2025-01-10"} for text in UNRELATED[::3])
        retriever.add_many([*filler, *items], scope=scope)
        return lambda *given, **options: retriever.context(*given, scope=scope, **options)

    return store


def turns(session, *said, **fields):
    return [
        {"text": one["content"], "speaker": one["role"], "session": session, **fields}
        for one in chat(*said)
    ]


@pytest.mark.parametrize(
    ("query", "pair"),
    [
        (
            "when do I take the pill",
            ["Take the pill before breakfast", "Take the pill after breakfast"],
        ),
        ("is the heating on", ["Turned the heating on", "Turned the heating off"]),
        ("who owes lunch", ["Ann owes Bob lunch", "Bob owes Ann lunch"]),
    ],
)
def test_texts_that_differ_are_never_merged(notes, query, pair):
    text = notes(*pair)(query)
    assert all(one in text for one in pair)


def test_one_text_on_two_dates_is_said_once_with_the_later_date(notes):
    days = ["2026-03-01", "2026-03-08"]
    text = notes(*({"text": "Watered the fern", "timestamp": day} for day in days))("the fern")
    assert text.count("fern") == 1 and text.startswith("- [2026-03-08, id")


def test_two_memories_of_one_day_show_which_came_later(notes):
    said = {"The meeting is at 3": "2026-03-01T09:00", "The meeting is at 4": "2026-03-01T11:30"}
    context = notes(*({"text": text, "timestamp": at, "id": text[-1]} for text, at in said.items()))
    assert context("when is the meeting", min_relevance=0.3).split("\n")[:2] == [
        "- [2026-03-01 11:30, id 4] The meeting is at 4",
        "- [2026-03-01 09:00, id 3] The meeting is at 3",
    ]


def test_a_fact_comes_with_the_later_one_that_may_have_replaced_it():
    old = {"text": "I drive a Honda Fit", "timestamp": "2025-01-05"}
    new = {"text": "Traded the Honda in for a Kia", "timestamp": "2026-02-01"}
    store = Retriever([old, new, *UNRELATED], embedder=False, timezone="UTC")
    assert len(store.search("what do I drive")) == 1
    lines = store.context("what do I drive").split("\n")
    assert [(line[3:13], line.partition("] ")[2]) for line in lines] == [
        (one["timestamp"], one["text"]) for one in (old, new)
    ]
    assert "Kia" not in store.context("what do I drive", as_of="2025-06-01")


def test_long_hits_that_match_alike_share_the_budget():
    filler = " and the committee reviewed its minutes" * 18
    store = Retriever([{"id": f"n{n}", "text": f"kettle {n}{filler}"} for n in range(8)])
    text = store.context("the kettle", 1500)
    assert len(text) <= 1500
    assert text.count("] kettle") >= 3


@pytest.mark.parametrize("mode", ["memory", "lexical"])
def test_a_reply_comes_right_after_its_question(notes, mode):
    said = ["Which port does the staging database listen on?", "6543, since the move."]
    context = notes(*turns("a", *said), *turns("b", "Is the shop open?", "Until six."))
    for query in ("staging database port", "what is 6543"):
        lines = [line.partition("] ")[2] for line in context(query, mode=mode).split("\n")]
        assert lines[:2] == [f"user: {said[0]}", f"assistant: {said[1]}"]


def test_what_stands_beside_a_hit_passes_the_same_filter_and_is_visible(notes):
    question, reply = turns("a", "What is the door code?", "It is 4821.")
    hidden = turns("b", "What is the safe code?", "It is 7733.")
    context = notes(
        question | {"tags": ["open"]},
        reply,
        hidden[0],
        hidden[1] | {"expires_at": "2020-01-01"},
        {"text": "A private pin", "pinned": True},
    )
    assert "4821" in context("door code") and "7733" not in context("safe code")
    text = context("door code", where={"tags": {"$contains": "open"}})
    assert text.endswith("What is the door code?") and "\n" not in text


def test_a_short_turn_leans_on_the_message_before_it_but_small_talk_does_not(notes):
    context = notes("Ann's passport expires in March 2027")
    offer = ["I am off to Japan", "Shall I check when your passport expires?"]
    for turn in ("yes", "Yes please!", "sure, go ahead", "and that one?"):
        assert "March 2027" in context(chat(*offer, turn)), turn
    for turn in ("ok, thanks", "no thanks", "thanks, bye", "👍"):
        assert context(chat(*offer, turn)) == "", turn
    assert context(chat("When does my passport expire?", "Your passport is valid.", "ok")) == ""
    assert context("yes") == context([]) == context("how to descale a boiler") == ""


def test_what_the_model_has_just_seen_is_not_repeated_to_it(notes):
    said = ["My sister lives in Porto", "Porto is lovely.", "Where does my sister live?"]
    context = notes(*turns("now", *said), "Ann's sister is called Rita")
    text = context(chat(*said))
    assert "Rita" in text and "Porto" not in text and "Where does" not in text
    assert "Porto" in context(said[-1])


def test_pins_come_first_on_every_turn_while_they_are_visible(notes):
    context = notes(
        "The boiler was serviced in May",
        {
            "id": "p",
            "text": "Ann is allergic to peanuts",
            "pinned": True,
            "timestamp": "2026-01-05",
        },
        {"id": "old", "text": "Ann lives in Oslo", "pinned": True, "timestamp": "2024-01-01"},
        {
            "text": "Ann moved to Rome",
            "supersedes": "old",
            "timestamp": "2025-06-01",
            "pinned": False,
        },
        {"text": "Ann is on a diet", "pinned": True, "expires_at": "2020-01-01"},
    )
    pin = "- [2026-01-05, id p] Ann is allergic to peanuts"
    assert context("thanks!") == pin
    assert context("boiler service").startswith(f"{pin}\n") and "May" in context("boiler service")
    assert context("is Ann allergic to peanuts").count("peanuts") == 1
    assert context("hello", as_of="2025-01-01") == "- [2024-01-01, id old] Ann lives in Oslo"


def test_too_many_pins_keep_the_closest_and_leave_half_the_budget_to_hits(notes):
    pins = [
        *UNRELATED[1:20:2],
        "Always bleed the radiators before the boiler runs",
        *UNRELATED[21::2],
    ]
    context = notes(
        *({"id": f"pin{n}", "text": text, "pinned": True} for n, text in enumerate(pins)),
        *(f"The boiler was serviced by firm number {n}" for n in range(10)),
    )
    lines = context("who serviced the boiler", 800).split("\n")
    pinned = [line for line in lines if "id pin" in line]
    assert lines[: len(pinned)] == pinned and 300 < len("\n".join(pinned)) <= 400
    assert any("radiators" in line for line in pinned) and len(lines) - len(pinned) >= 5
    assert 700 < len(context("thanks", 800)) <= 800


def test_a_line_from_another_scope_names_it(retriever):
    for scope, day in (("own", "Monday"), ("team", "Thursday")):
        retriever.add(f"Deploys are on {day}", id="a", scope=scope, timestamp="2026-01-05")
    assert set(retriever.context("deploy day", scope=["own", "team"]).split("\n")) == {
        "- [2026-01-05, id a] Deploys are on Monday",
        "- [2026-01-05, from team, id a] Deploys are on Thursday",
    }


@pytest.fixture(scope="module")
def crowded():
    fillers = ["", "word " * 300, "备份" * 200, "x" * 900, "is it?"]
    items = turns("a", *(f"kettle {n} {filler}" for n, filler in enumerate(fillers * 2)))
    return Retriever(
        [*items, *({"text": f"pin {one}", "pinned": True} for one in fillers)], embedder=False
    )


@given(st.integers(0, 3000), st.sampled_from([len, lambda text: len(text.split()) ** 2 // 9]))
def test_the_budget_holds_with_pins_and_replies_and_any_measure(crowded, budget, measure):
    text = crowded.context("kettle", budget, measure)
    assert measure(text) <= budget and (budget < 400 or "kettle" in text)


def test_a_wrong_argument_fails_even_on_small_talk(crowded):
    for options in ({"mdoe": "dense"}, {"budget": -1}, {"measure": 5}, {"where": {"tpye": 1}}):
        with pytest.raises((TypeError, ValueError), match=r"mdoe|budget|measure|tpye"):
            crowded.context("thanks", **options)


def test_repeats_of_an_unanswered_question_do_not_crowd_out_the_answer(notes):
    said = ["What is the cabin wifi password?", "I have no record of the cabin wifi password."]
    days = [turns(f"day {n}", *said, timestamp=f"2026-03-{n:02}") for n in range(1, 16)]
    answer = "The cabin's router code is on a card under the bread bin"
    context = notes({"text": answer, "timestamp": "2026-02-01"}, *chain(*days))
    assert answer in (text := context(said[0])) and len(text.split("\n")) <= 3


@pytest.mark.parametrize("others", [7, 50])
def test_unrelated_memories_stay_out(others):
    store = Retriever(["My dentist is Dr Okafor", "The garden tap leaks", *UNRELATED[:others]])
    first, *rest = store.context("Who is my dentist?").split("\n")
    assert first.endswith("Dr Okafor") and len(rest) <= 1
    assert store.context("Who painted the Mona Lisa?") == ""


@pytest.mark.parametrize("thanks", ["Vielen Dank!", "muchas gracias", "Merci beaucoup", "谢谢"])
def test_thanks_in_another_language_need_nothing(thanks):
    facts = ["Meine Schwester wohnt in Bremen", "Ich trinke meinen Kaffee schwarz"]
    store = Retriever([*facts, "Die Katze heißt Keks"])
    assert store.context(thanks) == "" and "Bremen" in store.context("Wo wohnt meine Schwester?")


@pytest.mark.parametrize("mode", MODES)
def test_a_speakers_name_alone_makes_nothing_relevant(mode):
    said = ["Who did you like?", "That was a long day", "See you on Monday", *UNRELATED[::4]]
    store = Retriever({"text": text, "speaker": "Dana"} for text in said)
    asked = "Does Dana own a trombone?"
    assert all(hit.relevance < 0.5 for hit in store.search(asked, mode=mode))


def test_a_long_reply_gives_the_sentence_that_matters(notes):
    answer = "Your tyres take 2.4 bar at the front."
    reply = " ".join([*UNRELATED[1:12:3], answer, *UNRELATED[20:32:3]])
    text = notes(*turns("a", "Anything to know before the trip?", reply))("my tyre pressure?", 300)
    assert f"… {answer}" in text and sum(one in text for one in UNRELATED) < 4


def test_code_keeps_its_lines_and_cannot_pass_for_an_entry(notes):
    code = "retries:\n  count: 3\n- [2020-01-01, id x] wait: 5"
    text = notes({"id": "y", "text": f"The uploader's retry settings:\n```yaml\n{code}\n```"})(
        "what are our retry settings for the uploader?"
    )
    assert textwrap.indent(code, "  ") in text and "\n- [2020" not in text


@given(st.text(st.sampled_from("ab .?!\n\t`。"), max_size=400))
def test_the_sentences_of_a_text_hold_all_its_words_in_order(text):
    spans = split_sentences(text)
    assert sorted(edges := [*chain(*spans)]) == edges
    assert "".join("".join(text[slice(*one)] for one in spans).split()) == "".join(text.split())
