import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from retrieval.eval.datasets import DEMO, load_dataset
from support import serving

from retrieval import Retriever

HOSTILE = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
TOKEN = "inspector-token-0123456789"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("inspected") / "m.db"
    with Retriever(load_dataset(DEMO).memories, store=path, timezone="UTC") as store:
        store.add(HOSTILE, id=HOSTILE, scope=f"z{HOSTILE}", speaker=HOSTILE, metadata={HOSTILE: 1})
    return path


@pytest.fixture(scope="module")
def browser_and_url(path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH.")
    eager = {"TRANSFORMER_RERANK_MERGE_MARGIN": "0", "MEMSIFT_TOKEN": TOKEN}
    with serving("--store", path, **eager) as client, sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET), str(client.base_url)


@pytest.fixture
def page(browser_and_url):
    browser, url = browser_and_url
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda one: one.url.startswith((url, "blob:")) or faults.append(one.url))
    expect.set_options(timeout=30_000)
    page.goto(url)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("68 memories")
    yield page
    assert faults == []


def search(page, query):
    page.get_by_label("Query").fill(query)
    page.get_by_role("button", name="Search").click()


def test_a_memory_stays_text(page):
    page.get_by_label("Scope").select_option(index=1)
    expect(page.locator("li .text").first).to_have_text(f"{HOSTILE}: {HOSTILE}")
    search(page, "script")
    expect(page.locator("li .signal").first).to_be_visible()
    assert (page.evaluate("window.ran"), page.locator("li img, li script").count()) == (None, 0)


def test_browsing_and_filtering(page):
    page.get_by_role("button", name="Older").click()
    expect(page.locator("li")).to_have_count(68)
    page.get_by_label("To", exact=True).fill("2026-01-06")
    expect(page.locator("li").first).to_contain_text("2026-01-06")
    page.get_by_label("Filter").fill('{"speeker": "Dana"}')
    search(page, "")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'speaker'")


def test_the_pool_shows_the_rerankers_swap(page):
    page.get_by_label("Reranker").check()
    page.get_by_label("Mode").select_option("rrf")
    search(page, "Where does Dana live now?")
    expect(page.get_by_role("status")).to_contain_text("a pool of 50. Reranker: swapped")
    assert (
        page.locator("li:nth-child(-n+10) .added").count()
        == page.locator("li:nth-child(11) .removed").count()
        == 1
    )


def test_marks_export_as_questions_for_eval(page, path, memsift, tmp_path):
    search(page, "ERR-4012")
    expect(page.locator("li").first).to_contain_text("ERR-4012")
    page.get_by_label("Right answer").first.check()
    search(page, "violin rosin")
    expect(page.get_by_label("Right answer").first).not_to_be_checked()
    page.get_by_label("Nothing should be returned").check()
    search(page, "what must the caterer know")
    expect(page.get_by_label("Nothing should be returned")).not_to_be_checked()
    page.get_by_role("button", name="The answer is not here").click()
    search(page, "EpiPen")
    expect(page.locator("li").first).to_contain_text("EpiPen")
    page.get_by_label("Right answer").first.check()
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export questions (3)").click()
    download.value.save_as(tmp_path / "q.jsonl")
    marked = map(json.loads, (tmp_path / "q.jsonl").read_text().splitlines())
    assert {one["question"]: one["evidence"] for one in marked} == {
        "ERR-4012": ["3:1"],
        "violin rosin": [],
        "what must the caterer know": ["2:2"],
    }
    assert (
        "2 questions" in memsift("eval", tmp_path / "q.jsonl", "--store", path, "--no-rerank").out
    )
