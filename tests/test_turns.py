"""What people really say to an agent, with the real default embedder."""

import pytest
from support import UNRELATED, texts

from retrieval import Retriever
from retrieval.rank.relevance import THRESHOLD

NOW = "2026-03-10T12:00:00"
NOTES = [*UNRELATED, *(f"{text[:-1]} again." for text in UNRELATED[::3])]


@pytest.fixture(scope="module")
def notes():
    return Retriever([{"text": one, "timestamp": "2026-01-10"} for one in NOTES], timezone="UTC")


@pytest.fixture
def among_notes(notes):
    """Adds memories to 60 unrelated notes for one test, and gives a search of them all."""
    added = []

    def add(*items):
        dated = (
            {"timestamp": "2026-01-10"} | ({"text": one} if isinstance(one, str) else one)
            for one in items
        )
        added.extend(notes.add_many(dated))
        return lambda query, **options: notes.search(query, now=NOW, **options)

    yield add
    notes.delete(added)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("When is my first day at work?", "I start at the bakery job on 4 May"),
        ("What is on my priority list?", "Priority list: roof, then taxes"),
        ("what's the latest on the show?", "Tickets for the show are sold out"),
        ("when was my last talk", "I gave a talk on compilers in Leeds"),
    ],
)
def test_a_cue_word_can_be_the_topic(among_notes, query, text):
    hits = among_notes(text)(query)
    assert hits[0].text == text
    assert all(hit.relevance < 0.9 for hit in hits[1:])


@pytest.mark.parametrize(
    "query",
    [
        "what did we work on yesterday?",
        "show me yesterday's notes",
        "what did we talk about yesterday",
    ],
)
def test_a_verb_of_remembering_is_no_topic(among_notes, query):
    search = among_notes({"text": "The budget is tight", "timestamp": "2026-03-09T10:00"})
    assert texts(search(query)) == ["The budget is tight"]


def test_a_name_can_be_the_subject_and_not_the_speaker(among_notes):
    search = among_notes(
        {"speaker": "Ann", "text": "Bob is allergic to shellfish"},
        {"speaker": "Bob", "text": "Ann is allergic to pollen"},
        {"speaker": "Ann", "text": "Bob's car is a red Fiat"},
        {"speaker": "Bob", "text": "Ann's car is a blue Volvo"},
    )
    asked = {
        "What is Bob allergic to?": "shellfish",
        "What is Ann allergic to?": "pollen",
        "What car does Bob have?": "Fiat",
        "what is Ann's car": "Volvo",
    }
    assert {query: search(query)[0].text.split()[-1] for query in asked} == asked


@pytest.mark.parametrize("version", ["2026.1.10", "v2026.01.10", "release 2026.01.10"])
def test_a_version_is_no_date(among_notes, version):
    text = f"Release {version.removeprefix('release ')} broke the CSV export"
    search = among_notes({"text": text, "timestamp": "2026-02-20"})
    assert search(f"what was in {version}")[0].text == text


def test_a_date_with_dots_is_still_a_date(among_notes):
    search = among_notes({"text": "Bought a kettle", "timestamp": "2026-02-20"})
    for query in ("what happened on 2026.2.20", "2026.02.20"):
        assert texts(search(query)) == ["Bought a kettle"]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("any trips coming up next month?", "Oslo"),
        ("any flights coming up?", "Oslo"),
        ("where am I flying in April?", "Oslo"),
        ("where did I fly in April?", "Rome"),
        ("who am I seeing on Friday?", "dentist"),
        ("who did I see on Friday?", "plumber"),
    ],
)
def test_plans_lie_ahead(among_notes, query, wanted):
    search = among_notes(
        {"text": "Flight to Oslo on 14 April", "timestamp": "2026-02-02"},
        {"text": "Flight to Rome", "timestamp": "2025-04-20"},
        {"text": "I am seeing the dentist on Friday", "timestamp": "2026-03-09"},
        {"text": "I saw the plumber", "timestamp": "2026-03-06"},
    )
    assert wanted in search(query)[0].text


def test_today_said_in_passing_does_not_bury_the_answer(among_notes):
    today = [{"text": f"Bought a new {one}", "timestamp": NOW} for one in ("sofa", "lamp")]
    search = among_notes(*today, "I'm vegetarian and love curries", "Bought a new bike")
    assert "vegetarian" in search("I'm so tired today, what should I cook?")[0].text
    assert set(texts(search("what did I buy today?"))[:2]) == {one["text"] for one in today}


@pytest.mark.parametrize(
    "query", ["where did we leave off?", "Where were we?", "ok let's pick up where we left off"]
)
def test_leaving_off_is_the_end_of_the_latest_session(among_notes, query):
    turns = [
        {"text": f"{session} step {step}", "session": session, "timestamp": day}
        for session, day in (("later", "2026-03-02"), ("earlier", "2026-02-01"))
        for step in (1, 2, 3)
    ]
    search = among_notes(*turns, {"text": "A note of its own", "timestamp": "2026-03-05"})
    assert texts(search(query))[:2] == ["later step 3", "later step 2"]


@pytest.mark.parametrize("mode", ["memory", "lexical"])
@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("user profile", "getUserProfile caches for five minutes"),
        ("getUserProfile", "get_user_profile caches for five minutes"),
        ("http server", "HTTPServer binds to loopback"),
        ("kuberentes", "Kubernetes upgrade is blocked"),
        ("meetign", "The meeting is in room 4"),
        ("rechnungen", "Die Rechnung ist bezahlt"),
        ("машина", "Мы купили новую машину"),
        ("مدرسة", "ذهبت إلى المدرسة"),
    ],
)
def test_parts_slips_and_endings_match_by_keywords(among_notes, query, text, mode):
    hit = among_notes(text)(query, mode=mode)[0]
    assert hit.text == text and hit.signals["keywords"] > 0


@pytest.mark.parametrize(
    ("exact", "other"),
    [("kuberentes", "kubernetes"), ("машина", "машину"), ("rechnung", "rechnungen")],
)
def test_an_exact_match_comes_before_a_resembling_one(exact, other):
    store = Retriever([other, exact], embedder=False)
    assert texts(store.search(exact, mode="lexical")) == [exact, other]


@pytest.mark.parametrize("query", ["4021", "err4021x", "55310", "zq81kvk"])
def test_codes_and_numbers_are_never_corrected(query):
    store = Retriever(["4012 err4012x 55301 zq81kkv"], embedder=False)
    assert store.search(query, mode="lexical") == []


def test_a_deleted_word_is_no_correction():
    store = Retriever([{"id": "a", "text": "kubernetes"}, "kubernates", "other"], embedder=False)
    assert texts(store.search("kubernetis")) != []
    store.delete("a")
    fresh = Retriever(["kubernates", "other"], embedder=False)
    assert [hit.score for hit in store.search("kubernetis")] == [
        hit.score for hit in fresh.search("kubernetis")
    ]


QUESTION = "Anyway, how do I get in if I am locked out?"
LOG = "\n".join(
    f"2026-03-09 12:00:{n % 60:02} WARN worker-{n} retrying job {n}" for n in range(200)
)


@pytest.mark.parametrize(
    "turn",
    [f"{' '.join(NOTES * 2)} {QUESTION}", f"{LOG}\n{QUESTION}", f"{QUESTION}\n{LOG}"],
    ids=["notes", "log", "question first"],
)
def test_a_long_turn_keeps_its_point(among_notes, turn):
    assert "The spare key is in the blue tin" in texts(
        among_notes("The spare key is in the blue tin")(turn)
    )


def test_a_pasted_log_still_finds_what_it_mentions(among_notes):
    search = among_notes("When a worker keeps retrying a job, restart the queue")
    assert "restart the queue" in search(f"{LOG}\nany idea?")[0].text


@pytest.mark.parametrize("step", [1, -1])
def test_a_dated_version_ranks_above_an_undated_one(among_notes, step):
    versions = [
        {"text": "Deploy day is Thursday", "timestamp": "2026-03-03"},
        {"text": "Deploy day is Tuesday", "timestamp": None},
    ]
    search = among_notes(*versions[::step])
    for query in ("which day do we deploy?", "deploy day", "when do we ship?"):
        assert texts(search(query))[:2] == [one["text"] for one in versions]


def test_tags_count_as_keywords(among_notes):
    search = among_notes({"text": "No shellfish", "tags": ["health", "meal-plan"]})
    assert texts(search("health", mode="lexical")) == ["No shellfish"]


def test_a_coding_agents_answer_is_not_held_back(among_notes):
    turns = [
        ("user", "the export test is flaky, take a look"),
        (
            "assistant",
            "The export test was flaky because it relied on dict order. I sorted the keys.",
        ),
        ("user", "ok run the export test again"),
    ]
    search = among_notes(*({"speaker": who, "text": text, "session": "s"} for who, text in turns))
    hits = {hit.text: hit for hit in search("why was my export test flaky?", k=2)}
    assert hits[turns[1][1]].signals["assistant_wanted"] > -0.5


STAGING = [
    {"role": "system", "content": "You know a lot about football clubs."},
    {"role": "user", "content": "I want to point my SQL client at the staging database"},
    {"role": "assistant", "content": "Sure. You will need the VPN."},
]
PORTS = [
    "The web proxy listens on port 8080",
    "The staging database listens on port 6543",
    "The mail relay is on port 587",
]


def asking(turn, before=STAGING):
    return [*before, {"role": "user", "content": turn}]


def test_a_follow_up_leans_on_the_conversation(among_notes):
    search = among_notes(*PORTS)
    other = [{"role": "user", "content": "My emails are not going out through the relay"}]
    assert search(asking("which port is it on?", other))[0].text == PORTS[2]
    [hit] = search(asking("which port is it on?"), k=1, min_relevance=THRESHOLD)
    assert hit.text == PORTS[1]
    assert search(asking("and what was that number again?"))[0].text == PORTS[1]


def test_a_follow_up_works_without_an_embedder():
    store = Retriever([*NOTES, *PORTS], embedder=False)
    assert store.search(asking("which port is it on?"))[0].text == PORTS[1]


def test_a_change_of_subject_does_not(among_notes):
    search = among_notes(*PORTS, "Dana is allergic to peanuts")
    assert search(asking("what is Dana allergic to?"))[0].text == "Dana is allergic to peanuts"


def test_a_follow_up_with_only_a_time_keeps_the_topic(among_notes):
    search = among_notes(
        {"text": "The budget is tight", "timestamp": "2026-03-09T09:00"},
        {"text": "I cooked risotto", "timestamp": "2026-03-09T19:00"},
    )
    before = [{"role": "user", "content": "what did I cook for dinner on Sunday?"}]
    assert search(asking("and yesterday?", before))[0].text == "I cooked risotto"
