"""The inspector and the evaluation's report, in a real browser."""

import json
import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from retrieval.eval.datasets import DEMO, load_dataset
from support import WordEmbedder, chat, served, utc

from retrieval import Retriever
from retrieval.query.reader import literal_query
from retrieval.rank.weights import Weights
from retrieval.serve.inspection import split_at_matches

HOSTILE = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
ADMIN, TEAM = "admin-token-0123456789", "team-token-0123456789"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
ZONE = "Pacific/Auckland"
TEAM_MEMORIES = [
    {"id": "old", "text": "The staging database is on port 5433", "timestamp": "2026-01-05T06:30"},
    {"id": "port", "text": "The staging database moved to port 6432", "supersedes": "old"},
    {"id": "2:2", "text": "The dashboard is on port 3000", "tags": ["web"]},
    {"id": "freeze", "text": "Code freeze for the audit", "expires_at": "2026-02-15T08:00"},
    {"id": "friday", "text": "Never deploy on a Friday", "pinned": True, "tags": ["rules"]},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("inspected") / "m.db"
    with Retriever(load_dataset(DEMO).memories, store=path, timezone=ZONE) as store:
        store.add_many(TEAM_MEMORIES, scope="team")
        fields = {"speaker": HOSTILE, "tags": [HOSTILE], "metadata": {HOSTILE: 1}, "pinned": True}
        store.add(HOSTILE + "w" * 300, id=HOSTILE, scope=HOSTILE, **fields)
        store.path = path
        yield store


@pytest.fixture(scope="module")
def url(store):
    with served(store) as url:
        yield url


@pytest.fixture(scope="module")
def guarded_url(store):
    """Of a read-only server with tokens, whose reranker is on and eager to swap."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPERIMENTAL_TRANSFORMER_RERANK", "1")
        patch.setenv("TRANSFORMER_RERANK_MERGE_MARGIN", "0")
        retriever = Retriever(store=store.path, read_only=True)
    with served(retriever, {ADMIN: "*", TEAM: ["team"]}) as url:
        yield url


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        # The browser's zone is neither UTC nor the store's.
        yield browser.new_page(timezone_id="America/Denver")
        browser.close()


@pytest.fixture
def page(tab, url):
    """All tests share one tab, since a new one costs more than most of them."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda one: (
            one.url.startswith(("http://127.0.0.1:", "blob:", "file:")) or faults.append(one.url)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1000, "height": 600})
    tab.goto(f"{url}/#scope=team&view=labels")
    tab.evaluate("localStorage.clear()")
    if tab.locator("#options[open], #conversation[open], dialog").count():
        tab.reload()
    yield tab
    tab.evaluate("sessionStorage.clear()")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def settle(page):
    expect(page.locator("#view")).not_to_have_attribute("inert", "")


def visit(page, scope="default", **place):
    address = urlencode({"scope": scope, **place}, doseq=True)
    page.evaluate(
        """(hash) => new Promise((arrived) => {
            addEventListener("popstate", () => arrived(), { once: true });
            location.hash = hash;
        })""",
        address,
    )
    settle(page)


def search(page, query):
    page.get_by_label("Query").fill(query)
    page.get_by_label("Query").press("Enter")
    settle(page)


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def row(page, text):
    return page.locator("li").filter(has=page.locator(".text", has_text=text))


def tick(page, text):
    return row(page, text).get_by_label("Right answer")


def status(page):
    return page.get_by_role("status")


def open_options(page):
    page.get_by_text("Filters and options").click()


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Token").press("Enter")
    settle(page)


def export(page, folder):
    follow(page, "Labels")
    with page.expect_download() as download:
        click(page, "Export questions")
    download.value.save_as(folder / "q.jsonl")
    return [json.loads(line) for line in (folder / "q.jsonl").read_text().splitlines()]


def evaluate(memsift, store, folder):
    arguments = ("--store", store.path, "--config", "memory", "--json")
    return json.loads(memsift("eval", folder / "q.jsonl", *arguments).out)["datasets"][0]


@contextmanager
def held_searches(page):
    """Searches get no answer until the test gives one."""
    held = []
    page.route("**/inspect_search", lambda route: held.append(route))
    yield held
    page.unroute("**/inspect_search")


def test_the_first_hit_says_why_it_leads(page):
    visit(page, query="Is Dana allergic to a peanut?")
    first = page.locator("li").first
    expect(first.locator("mark")).to_have_text(["allergic", "peanuts"])
    expect(first.locator(".why")).to_contain_text(re.compile("^It is first mainly because it "))
    visit(page, query="EpiPen", mode="lexical")
    expect(page.locator(".why")).to_contain_text("the only memory")
    visit(page, "team", query="staging port", mode="lexical")
    expect(page.locator(".why")).to_contain_text("because it matches “staging”, “port”.")


def test_a_signal_that_every_hit_shares_gets_no_bar(page, store):
    query, where = "Where does Dana live now?", {"speaker": "Dana"}
    shared = [hit.signals["named_speaker"] for hit in store.search(query, where=where)]
    assert min(shared) == max(shared) > 1
    visit(page, query=query, filter=json.dumps(where))
    names = set(page.locator(".hits .signal .name").all_text_contents())
    assert "Similar meaning" in names and "Named person" not in names
    page.get_by_text("How to read the results").click()
    expect(page.locator("dt", has_text="Named person")).to_be_visible()


def test_every_signal_has_plain_words(page, store):
    topicless = ("what did you say on 1 June 2020?", "where did we leave off?", "Dana yesterday")
    signals = {name for query in topicless for name in store.search(query)[0].signals}
    unnamed = page.evaluate(
        """async (ids) => {
            const { signal } = await import("./inspector/signals.js");
            return ids.filter((id) => !signal(id).meaning);
        }""",
        [*signals, *Weights.shipped(True).signals],
    )
    assert unnamed == []


@pytest.mark.parametrize(
    ("query", "text", "marked"),
    [
        ("the move", "She moved, and the cat's moving.", ["moved", "moving"]),
        ("cafe", "😀 (Café)", ["Café"]),
        ("ERR-4012 c++ 1000", "C++ gave err-4012 1,000 times", ["C++", "err", "4012", "1,000"]),
        ("花生", "我对花生过敏。", ["花生"]),
        ("किताब", "यह किताब है।", ["किताब"]),
    ],
)
def test_words_are_marked_as_the_index_matches_them(query, text, marked):
    pieces = split_at_matches(text, literal_query(query))
    assert [piece for piece, source in pieces if source] == marked
    assert "".join(piece for piece, _ in pieces) == text


def test_old_rows_cannot_be_ticked_for_a_slow_or_failed_search(page):
    visit(page, query="EpiPen")
    box = tick(page, "EpiPen").bounding_box()
    with held_searches(page) as held:
        page.get_by_label("Query").fill("slow")
        with page.expect_request("**/inspect_search"):
            click(page, "Search")
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        expect(page.locator(".tick :checked")).to_have_count(0)
        held.pop().abort()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.locator("li")).to_have_count(0)
    expect(page.get_by_role("link", name="Labels (0)")).to_be_visible()


def test_a_slow_answer_does_not_replace_a_later_one(page):
    visit(page, "team")
    with held_searches(page) as held:
        page.get_by_label("Query").fill("dashboard")
        with page.expect_request("**/inspect_search"):
            click(page, "Search")
        search(page, "")
        with page.expect_request_finished():
            held.pop().continue_()
        page.wait_for_timeout(100)
    expect(status(page)).to_have_text("5 memories, newest first.")


def test_an_answer_found_elsewhere_stays_visible_and_can_be_reopened_and_removed(page):
    visit(page, query="the blue tin", mode="lexical")
    click(page, "The answer is not here")
    expect(page.get_by_label("Query")).to_be_focused()
    search(page, "EpiPen")
    page.reload()
    tick(page, "EpiPen").check()
    click(page, "Done")
    missed = page.locator(".missed")
    expect(tick(page, "EpiPen")).to_be_checked()
    expect(missed).to_contain_text("matches the query too little")
    visit(page, "team")
    follow(page, "Labels (1)")
    follow(page, "the blue tin")
    expect(missed).to_contain_text("EpiPen")
    follow(page, "Labels")
    click(page, "Remove")
    expect(status(page)).to_contain_text("No question is labelled")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("li")).to_contain_text("1 right answer: 2:2")


def test_saying_that_nothing_should_be_returned_can_be_undone(page):
    visit(page, "team", query="port")
    tick(page, "6432").check()
    tick(page, "3000").check()
    page.get_by_label("Nothing should be returned").check()
    expect(page.locator(".tick :checked")).to_have_count(0)
    page.reload()
    page.get_by_label("Nothing should be returned").uncheck()
    expect(page.locator(".tick :checked")).to_have_count(2)
    expect(page.locator(".labelling")).to_contain_text("2 right answers. See rows 1 and 2.")


def test_a_label_keeps_its_now_and_its_filter(page, store, memsift, tmp_path):
    visit(page, "team")
    open_options(page)
    page.get_by_label("Now").fill("2026-02-01")
    page.get_by_label("Filter").fill('{"id": "2:2"}')
    search(page, "staging port")
    tick(page, "3000").check()
    visit(page, "team", query="staging port")
    tick(page, "6432").check()
    expect(tick(page, "3000")).not_to_be_checked()
    follow(page, "now 2026-02-01")
    expect(tick(page, "3000")).to_be_checked()
    expect(page.get_by_label("Now")).to_have_value("2026-02-01")
    expect(page.get_by_label("Filter")).to_have_value('{"id": "2:2"}')
    dated, current = export(page, tmp_path)
    assert (dated["now"], dated["where"]) == ("2026-02-01T23:59:59", {"id": "2:2"})
    assert (dated["evidence"], current["evidence"]) == (["2:2"], ["port"])
    assert "where" not in current
    # One memory is first with the filter, and the other without it.
    assert evaluate(memsift, store, tmp_path)["runs"][0]["metrics"]["hit@1"] == 1


def test_eval_reads_the_labels(page, store, memsift, tmp_path):
    visit(page, ["default", "team"], query="port or EpiPen", earlier="assistant: Ask away")
    tick(page, "EpiPen").check()
    expect(tick(page, "3000")).not_to_be_checked()  # It has the same id, in the other scope.
    tick(page, "6432").check()
    visit(page, "team", query="violin rosin")
    tick(page, "3000").check()
    page.get_by_label("Nothing should be returned").check()
    lines = export(page, tmp_path)
    assert [(one["scope"], one["evidence"]) for one in lines] == [
        ("default", ["2:2"]),
        ("team", ["port"]),
        ("team", []),
    ]
    assert lines[0]["context"] == [{"role": "assistant", "content": "Ask away"}]
    summary = evaluate(memsift, store, tmp_path)
    assert (summary["questions"], summary["unanswerable"]) == (2, 1)
    assert summary["runs"][0]["metrics"]["hit@10"] == 1


def test_labels_of_the_first_release_are_kept(page, tmp_path):
    kept = [
        {
            "scope": "team",
            "question": "port",
            "now": "2026-03-01T10:00:00.000Z",
            "evidence": ["port"],
        },
        {"scope": "team", "question": "rosin", "now": "2026-03-01T23:59:59", "evidence": []},
    ]
    page.evaluate("(kept) => localStorage.setItem('memsift.marks', JSON.stringify(kept))", kept)
    visit(page, "team", query="port")
    follow(page, "now 2026-03-01")
    expect(tick(page, "6432")).to_be_checked()
    assert export(page, tmp_path) == [{"id": "q1", **kept[0]}, {"id": "q2", **kept[1]}]


def test_hidden_memories_are_marked_and_lead_to_their_successors(page, store):
    visit(page, "team")
    expect(row(page, "Code freeze")).to_contain_text("Expired 2026-02-15 08:00")
    expect(row(page, "5433")).to_contain_text("Superseded by port")
    expect(page.locator(".hidden-memory")).to_have_count(2)
    row(page, "5433").get_by_role("link", name="port").click()
    expect(page.locator("li .text")).to_have_text([re.compile("5433"), re.compile("6432")])
    store.add("second", id="new", supersedes=store.add("first", scope="gone"), scope="gone")
    store.delete("new", scope="gone")
    visit(page, "gone")
    expect(row(page, "first")).to_contain_text("Superseded by a memory that was deleted")
    search(page, "first")
    expect(status(page)).to_contain_text("No results. Every memory here is superseded or expired")


def test_rows_and_filters_use_the_stores_zone(page):
    visit(page, "team")
    expect(page.get_by_role("banner")).to_contain_text(f"Times are in {ZONE}")
    open_options(page)
    page.get_by_label("From").fill("2026-01-05")
    page.get_by_label("To", exact=True).fill("2026-01-05")
    expect(status(page)).to_have_text("1 of 5 memories, newest first.")
    expect(page.locator("li")).to_contain_text("2026-01-05 06:30")  # In UTC it is 4 January.


def test_older_turns_the_page_of_what_is_shown(page, store):
    visit(page, ["default", "team"])
    shown = page.locator("li .facts").all_text_contents()
    open_options(page)
    page.get_by_label("Filter").fill('{"speaker": "Nobody"}')
    click(page, "Older")
    expect(status(page)).to_have_text("73 memories, newest first. These are 51 to 73.")
    expect(status(page)).to_be_focused()
    expect(page.get_by_label("Filter")).to_have_value('{"speaker": "Nobody"}')
    shown += page.locator("li .facts").all_text_contents()
    times = [one[:16] for one in shown]
    assert len(set(shown)) == 73 and times == sorted(times, reverse=True)


def test_no_results_and_bad_filters_have_a_plain_cause(page):
    for place, cause in [
        ({"scope": "nobody"}, "There are no memories in “nobody”."),
        ({"tag": "x", "query": "port"}, "The filters leave none of the 68 memories: tag x."),
        ({"mode": "lexical", "query": "zzzz"}, "No current memory shares a word with the query"),
    ]:
        visit(page, **place)
        expect(status(page)).to_contain_text(cause)
    for place, cause in [
        ({"filter": "speaker=Dana"}, "The filter must be a JSON object"),
        ({"filter": '{"speeker": "D"}'}, "it has no field “speeker”. Did you mean “speaker”?"),
        ({"filter": '{"speaker": 5}'}, "compares speaker with text in quotes, not a number."),
        ({"from": "2026-02-01", "to": "2026-01-01"}, "“From” is later than “To”"),
        ({"query": "x", "earlier": "[{role: 1}]"}, "are not valid JSON"),
    ]:
        visit(page, **place)
        expect(page.get_by_role("alert")).to_contain_text(cause)


def test_reloading_and_going_back_keep_the_place(page):
    visit(page)
    open_options(page)
    page.get_by_label("Mode").select_option("rrf")
    search(page, "pottery")
    page.evaluate(
        "new Promise((ended) => { addEventListener('scrollend', ended); scrollTo(0, 900) })"
    )
    page.reload()
    page.wait_for_function("() => scrollY === 900")
    expect(page.get_by_label("Query")).to_have_value("pottery")
    expect(page.locator("#options summary")).to_contain_text("mode rrf")
    page.get_by_label("Scope").select_option("team")
    expect(row(page, "6432")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Scope")).to_have_value("default")
    expect(page.locator("li").first).to_contain_text("pottery")


def test_a_narrow_window_does_not_overflow(page):
    page.set_viewport_size({"width": 320, "height": 600})
    open_options(page)
    page.get_by_text("Earlier messages", exact=True).click()
    for view in ("", "prompt", "labels"):
        visit(page, [HOSTILE, "team"], query="script " + "w" * 200, view=view, filter="{}")
        if not view:
            tick(page, "window.ran").check()
            page.get_by_text("How to read the results").click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, view


def test_the_keyboard_is_enough_and_keeps_its_focus(page, store):
    store.add("Water the ferns", scope="keys")
    visit(page, "keys")
    search(page, "ferns")
    expect(page.get_by_label("Query")).to_be_focused()
    focused = page.locator(":focus")

    def tab_to(wanted):
        for _ in range(20):
            page.keyboard.press("Tab")
            expect(focused).to_have_css("outline-style", "solid")
            if focused.and_(wanted).count():
                return
        pytest.fail("The Tab key does not reach it.")

    tab_to(tick(page, "ferns"))
    page.keyboard.press("Space")
    expect(focused).to_be_checked()
    tab_to(page.get_by_role("button", name="Edit"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    tab_to(page.get_by_role("button", name="Pin"))
    page.keyboard.press("Enter")
    expect(focused).to_have_text("Unpin")
    tab_to(page.get_by_role("button", name="Delete"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="Delete for good"))
    page.keyboard.press("Enter")
    expect(focused).to_contain_text("There are no memories in “keys”")
    expect(page.locator(".missed")).to_contain_text("is no longer in the store")


def test_a_conversation_over_several_scopes_and_its_prompt(page, store):
    messages = chat("I need the staging database", "Sure.\nUse the VPN.", "which port is it on?")
    options = {"scope": ["default", "team"], "now": "2030-01-01T23:59:59"}
    visit(page, now="2030-01-01")
    page.get_by_label("Also search").select_option("team")
    page.get_by_text("Earlier messages", exact=True).click()
    for typed in (
        "User: I need the staging database\nassistant: Sure.\nUse the VPN.",
        json.dumps(messages[:-1]),
    ):
        page.get_by_label("Earlier messages").fill(typed)
        search(page, messages[-1]["content"])
        expect(page.locator(".hits .facts")).to_contain_text(
            [f"scope {one.memory.scope} · id {one.id}" for one in store.search(messages, **options)]
        )
        expect(row(page, "6432").locator("mark.earlier")).to_have_text(["staging", "database"])
    follow(page, "Prompt")
    assert "6432" in page.locator("pre").text_content() == store.context(messages, **options)
    page.get_by_label("Budget").fill("120")
    page.keyboard.press("Enter")
    settle(page)
    assert page.locator("pre").text_content() == store.context(messages, 120, **options)
    click(page, "Stop searching team")
    expect(page.get_by_label("Also search")).to_contain_text("team")
    expect(page.locator("#view")).not_to_contain_text("6432")


def test_tags_and_pins_are_shown_and_filter(page):
    visit(page, "team")
    expect(row(page, "Friday")).to_contain_text("Pinned")
    follow(page, "#web")
    expect(page.locator("li .text")).to_have_text(["The dashboard is on port 3000"])
    visit(page, "team", pinned=1)
    expect(page.locator("li .text")).to_have_text(["Never deploy on a Friday"])


def test_a_long_number_is_shown_and_filtered_with_all_its_digits(page, store):
    for user in (2**60, 2**60 + 1):
        store.add("hello", scope="numbers", metadata={"user": user})
    visit(page, "numbers", filter=json.dumps({"metadata.user": 2**60 + 1}))
    expect(page.locator("li .facts")).to_contain_text(str(2**60 + 1))


def test_a_memory_can_be_corrected_pinned_and_deleted(page, store):
    added = {"tags": ["a, b"], "timestamp": "2026-01-05T06:30:15", "speaker": "Bo"}
    store.add("Ann lives\r\nin Oslo", id="home", scope="edits", **added)
    visit(page, "edits")
    click(page, "Edit")
    page.get_by_label("Tags, one").fill("a, b\n places \n")
    page.get_by_label("Speaker").fill("")
    page.get_by_label("Expires").fill("2026-01-06T13:00")
    click(page, "Save")
    expect(page.get_by_role("link", name="#places")).to_be_visible()
    assert store.get("home", scope="edits").text == "Ann lives\r\nin Oslo"
    click(page, "Edit")
    page.get_by_role("dialog").get_by_label("Text").fill(" ")
    click(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("text")
    page.get_by_role("dialog").get_by_label("Text").fill("Ann lives in Bergen")
    click(page, "Save")
    click(row(page, "Bergen"), "Pin")
    expect(row(page, "Bergen")).to_contain_text("Pinned")
    click(page, "Delete")
    click(page, "Cancel")
    memory = store.get("home", scope="edits")
    assert (memory.text, memory.pinned) == ("Ann lives in Bergen", True)
    assert (memory.timestamp, memory.expires_at) == (utc(2026, 1, 4, 17, 30, 15), utc(2026, 1, 6))
    assert memory.speaker is None and list(memory.tags) == ["a, b", "places"]
    click(page, "Delete")
    click(page, "Delete for good")
    expect(page.locator("li")).to_have_count(0)
    assert store.count(scope="edits") == 0


def test_a_memory_stays_text(page):
    def check(holder):
        expect(page.locator(holder).first).to_contain_text(HOSTILE)
        assert (page.evaluate("window.ran"), page.locator("body :is(img, script)").count()) == (
            None,
            0,
        )

    visit(page, HOSTILE)
    check("li .text")
    search(page, HOSTILE)
    check("li .text:has(mark)")
    page.get_by_label("Right answer").check()
    click(page, "Delete")
    check("dialog")
    click(page, "Cancel")
    follow(page, "Prompt")
    check("pre")
    follow(page, "Labels")
    check("li a")


def test_a_token_keeps_the_scope_and_outlasts_a_reload(page, guarded_url):
    page.goto(guarded_url)
    expect(page.get_by_role("alert")).to_contain_text("This server needs a token")
    enter_token(page, ADMIN)
    page.get_by_label("Scope").select_option("team")
    enter_token(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")
    for token in (TEAM, ADMIN):
        enter_token(page, token)
        expect(page.get_by_label("Scope")).to_have_value("team")
    page.reload()
    expect(status(page)).to_have_text("5 memories, newest first.")
    expect(page.get_by_role("banner")).to_contain_text("Read-only")
    expect(page.locator("li button")).to_have_count(0)


def test_the_pages_own_routes_check_the_token(guarded_url):
    with httpx.Client(base_url=f"{guarded_url}/v1", trust_env=False) as client:
        assert client.get("inspect_server").status_code == 401
        for route, body in [
            ("inspect_search", {"scope": ["team", "default"], "query": "EpiPen"}),
            ("inspect_list", {"scope": ["team", "default"]}),
            ("inspect_history", {"scope": "default", "id": "2:2"}),
        ]:
            headers = {"Authorization": f"Bearer {TEAM}"}
            assert client.post(route, json=body).status_code == 401
            assert client.post(route, json=body, headers=headers).status_code == 403


def test_the_page_reranks_as_the_server_does(page, guarded_url):
    expect(page.get_by_role("banner")).to_contain_text("reranker is off")
    page.goto(f"{guarded_url}/#scope=default&mode=rrf&query=Where does Dana live now?")
    enter_token(page, ADMIN)
    expect(page.get_by_role("banner")).to_contain_text("reranker is on")
    expect(status(page)).to_contain_text("The reranker was on, and made a swap")
    expect(page.locator(".hits .added")).to_have_count(1)
    expect(status(page)).to_contain_text(
        re.compile(r"moved in row \d+, “.+”, and moved out row 11")
    )
    expect(page.locator(".rest li:first-child .removed")).to_have_count(1)
    open_options(page)
    page.get_by_label("Reranker").select_option("off")
    expect(status(page)).to_contain_text("The reranker was off")
    expect(page.locator(".added, .removed")).to_have_count(0)


def test_an_empty_store_and_a_failing_embedder_are_told(page, monkeypatch):
    embedder = WordEmbedder()
    retriever = Retriever(embedder=embedder, on_embedder_error="keywords")
    with served(retriever) as url:
        page.goto(url)
        expect(status(page)).to_contain_text("There are no memories yet")
        retriever.add("The door code is 9876")
        monkeypatch.setattr(embedder, "embed_query", lambda _: 1 / 0)
        page.reload()
        search(page, "door code")
        expect(page.locator(".problem").first).to_contain_text("only words were compared")
        follow(page, "Prompt")
        expect(page.locator("pre")).to_contain_text("9876")
        httpx.post(f"{url}/v1/context", json={"query": "door code"}, trust_env=False)
        metrics = httpx.get(f"{url}/metrics", trust_env=False).text
        assert "memsift_degraded_searches_total 1.0" in metrics


def test_the_prompt_is_for_what_the_form_shows(page, store):
    visit(page, "team", query="which port is the dashboard on?")
    page.get_by_label("Query").fill(asked := "which port is the staging database on?")
    follow(page, "Prompt")
    expect(page.locator("pre")).to_have_text(store.context(asked, scope="team"))


@pytest.mark.parametrize("form", ["list", "object", "lines"])
def test_a_pasted_conversation_needs_no_query_and_says_how_it_was_read(page, store, form):
    messages = chat("I need the staging database", "Sure.", "which port is it on?")
    pasted = {
        "list": json.dumps(messages),
        "object": json.dumps({"messages": messages}),
        "lines": "System: Be kind\nHuman: {}\nAI: {}\nHuman: {}".format(
            *(one["content"] for one in messages)
        ),
    }
    visit(page, "team")
    page.get_by_text("Earlier messages", exact=True).click()
    page.get_by_label("Earlier messages").fill(pasted[form])
    follow(page, "Prompt")
    expect(page.locator(".reading")).to_contain_text("3 messages: 2 by the user and 1 by the")
    assert "6432" in page.locator("pre").text_content() == store.context(messages, scope="team")
    follow(page, "Memories")
    expect(page.locator(".hits li").first).to_contain_text("6432")


def test_an_empty_prompt_names_its_cause(page, monkeypatch):
    visit(page, "nobody", view="prompt", query="port")
    expect(status(page)).to_contain_text("There are no memories in “nobody”")
    visit(page, "team", view="prompt", query="port", tag="x")
    expect(status(page)).to_contain_text("The filters leave none of the 5 memories: tag x")
    embedder = WordEmbedder()
    with served(Retriever(["A note"], embedder=embedder, on_embedder_error="keywords")) as url:
        monkeypatch.setattr(embedder, "embed_query", lambda _: 1 / 0)
        page.goto(f"{url}/#scope=default&view=prompt&query=door code")
        expect(status(page)).to_contain_text("while the embedder is failing")


def test_each_token_has_its_own_labels_and_can_sign_out(page, guarded_url):
    page.goto(f"{guarded_url}/#scope=team&query=dashboard")
    enter_token(page, ADMIN)
    tick(page, "3000").check()
    follow(page, "Labels (1)")
    enter_token(page, TEAM)
    expect(status(page)).to_contain_text("No question is labelled")
    click(page, "Sign out")
    expect(page.get_by_role("alert")).to_contain_text("This server needs a token")
    assert "dashboard" not in page.url
    enter_token(page, ADMIN)
    expect(page.get_by_role("link", name="Labels (1)")).to_be_visible()


def test_a_label_of_another_day_stays_and_eval_uses_the_servers_zone(page, memsift, tmp_path):
    days = [
        {"id": f"d{day}", "text": f"Met for job {day}", "timestamp": utc(2026, 3, day, 20)}
        for day in (1, 2, 3)
    ]
    Retriever(days, store=tmp_path / "m.db", timezone="UTC").close()
    retriever = Retriever(store=tmp_path / "m.db", timezone=ZONE)
    retriever.path = tmp_path / "m.db"
    with served(retriever) as url:
        page.goto(f"{url}/#scope=default&query=what did we discuss yesterday?&now=2026-03-03")
        tick(page, "job 1").check()
        page.evaluate(
            """() => {
                const labels = JSON.parse(localStorage["memsift.marks"]);
                labels[0].place.now = "";
                localStorage["memsift.marks"] = JSON.stringify(labels);
            }"""
        )
        visit(page, query="what did we discuss yesterday?")
        expect(page.locator(".tick :checked")).to_have_count(0)
        page.locator(".tick input").first.check()
        visit(page, query="job", **{"from": "2026-03-04", "to": "2026-03-04"})
        tick(page, "job 3").check()
        assert len(export(page, tmp_path)) == 3
    assert evaluate(memsift, retriever, tmp_path)["runs"][0]["metrics"]["hit@1"] == 1


def test_only_the_labels_that_were_meant_are_removed(page):
    for query in ("port", "staging", "database"):
        visit(page, "team", query=query)
        tick(page, "6432").check()
    follow(page, "Labels")
    page.get_by_role("button", name="Remove", exact=True).first.dblclick(delay=100)
    expect(status(page)).to_contain_text("2 labelled questions")
    click(page, "Remove all")
    click(page, "Cancel")
    page.reload()
    expect(status(page)).to_contain_text("2 labelled questions")
    page.evaluate(
        "localStorage['memsift.marks'] = localStorage['memsift.marks'].replaceAll('port', 'x')"
    )
    click(row(page, "staging"), "Remove")
    expect(page.locator("li .text")).to_have_text(["database"])
    click(page, "Remove all")
    click(page, "Remove them")
    expect(status(page)).to_contain_text("No question is labelled")


def test_a_slow_write_cannot_be_dismissed_and_its_failure_keeps_the_text(page):
    visit(page, "team")
    held, dialog = [], page.get_by_role("dialog")
    page.route("**/update", lambda route: held.append(route))
    click(row(page, "3000"), "Edit")
    dialog.get_by_label("Text").fill("Typed with care")
    with page.expect_request("**/update"):
        click(page, "Save")
    expect(dialog.get_by_role("button", name="Cancel")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(dialog.get_by_role("button", name="Working…")).to_be_visible()
    held.pop().abort()
    expect(dialog.get_by_role("alert")).to_contain_text("does not answer")
    expect(dialog.get_by_label("Text")).to_have_value("Typed with care")
    page.unroute("**/update")


def test_another_writers_tags_are_kept(page, store):
    store.add("A note", id="n", scope="tagged", tags=["a"])
    visit(page, "tagged")
    store.update("n", scope="tagged", tags=["a", "b"])
    click(page, "Edit")
    expect(page.get_by_label("Tags, one")).to_have_value("a\nb")
    page.get_by_label("Tags, one").fill("b\nmine")
    store.update("n", scope="tagged", tags=["a", "b", "theirs"])
    click(page, "Save")
    expect(page.get_by_role("link", name="#mine")).to_be_visible()
    assert store.get("n", scope="tagged").tags == ("b", "mine", "theirs")
    store.erase("tagged")


def test_half_a_date_opens_its_panel(page):
    visit(page, "team")
    open_options(page)
    page.get_by_label("From").press("3")
    open_options(page)
    click(page, "Search")
    expect(page.get_by_label("From")).to_be_focused()


def test_the_reason_names_a_speaker_a_tag_or_an_empty_day(page):
    visit(page, "team", query="web", mode="lexical")
    expect(page.locator(".why")).to_contain_text("has the tag “web”")
    visit(page, query="Dana", mode="lexical", filter='{"speaker": "Dana"}')
    expect(page.locator(".why")).to_contain_text("is by “Dana”")
    visit(page, query="what did we discuss on 2 January 2020?")
    expect(page.locator(".problem").first).to_contain_text("2020-01-02, and no memory here is")


def test_the_report_explains_its_terms_and_titles_its_axes(page, store, memsift, tmp_path):
    questions, report = tmp_path / "q.jsonl", tmp_path / "report.html"
    questions.write_text(json.dumps({"question": "Who has an allergy?", "evidence": ["2:2"]}))
    memsift("eval", questions, "--store", store.path, "--report", report)
    page.set_viewport_size({"width": 320, "height": 600})
    page.goto(report.as_uri())
    explained = ", ".join(page.locator("dt").all_text_contents()).split(", ")
    used = page.locator("table").first.locator("th, td:first-child").all_text_contents()
    assert {"MRR", "memory+rerank"} < set(used) - {""} < set(explained)
    assert page.locator("svg").count() == 3
    for plot in page.locator("svg").all():
        expect(plot.locator(".axis")).to_have_text([re.compile("[a-z]{4}")] * 2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
