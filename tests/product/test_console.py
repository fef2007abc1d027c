"""The console, in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support.cli import nownext
from support.logs import MEALS, START
from support.processes import Server, eventually, program
from support.proxy import prefix_proxy

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(diner):  # Playwright holds an event loop, so the commands that need their own come first.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        yield page
    assert problems == []


@pytest.fixture(scope="module")
def diner(tmp_path_factory, bundles, meal_log):
    folder = tmp_path_factory.mktemp("console")
    store = f"sqlite:///{folder / 'store.db'}"
    nownext("load", meal_log, "--store", store)
    models = ("--model", f"order={bundles / 'meals-by-order'}", "--model", f"time={bundles / 'meals'}")
    with Server(folder, *models, "--models-dir", bundles, "--store", store, "--root-path", "/recs/") as server:
        yield server


def list_of(page, model):
    return page.locator("#lists .card").filter(has=page.get_by_role("heading", name=model)).locator("li")


def test_dragging_the_request_time_changes_the_list(page, diner):
    page.goto(diner.url)
    page.get_by_label("User", exact=True).fill("u1")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#timeline .event")).to_have_count(16)
    page.locator("#minute").fill(str(MEALS["breakfast"] * 60))
    expect(list_of(page, "time").first).to_have_text("breakfast")
    by_order, ring = list_of(page, "order").all_text_contents(), page.locator("circle.cursor").bounding_box()
    page.mouse.move(ring["x"] + 9, ring["y"] + 9)
    page.mouse.down()
    page.mouse.move(ring["x"] + 9, ring["y"] + 9 + 94, steps=4)
    page.mouse.up()
    expect(list_of(page, "time").first).to_have_text("dinner")
    expect(list_of(page, "order")).to_have_text(by_order)
    assert sum(arm["requests"] for arm in diner.report("default")["arms"].values()) == 0


def test_ids_and_titles_stay_text_and_a_phone_needs_no_side_scrolling(page, diner):
    diner.ask("PUT", "/items", {"items": [{"item_id": "night", "title": MARKUP * 5}]})
    diner.post(MARKUP, (MARKUP, START, MARKUP), ("lunch", START))
    page.set_viewport_size({"width": 360, "height": 700})
    assert "default-src 'none'" in page.goto(diner.url).headers["content-security-policy"]
    for user, note in (("nobody", "no events"), (MARKUP, "2 events")):
        page.get_by_label("User", exact=True).fill(user)
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#history-note")).to_contain_text(note)
        expect(list_of(page, "time").filter(has_text=MARKUP)).to_have_count(1)
    assert (page.locator("main img").count(), page.title()) == (0, "nownext")
    for name, content in (("Playground", "li"), ("Experiment", "#arms table"), ("Models", "#models-page table")):
        page.get_by_role("link", name=name).click()
        expect(page.locator(content).first).to_be_visible()
        assert page.locator("html").bounding_box()["width"] == 360
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360


def test_weights_can_be_edited_and_load_errors_show(page, diner):
    page.goto(f"{diner.url}/#experiment")
    expect(page.locator(".verdict")).to_contain_text("No difference yet")
    page.get_by_label("Weight of time").fill("3")
    page.get_by_role("button", name="Save weights").click()
    eventually(lambda: page.locator("#saved").text_content() == "Saved.")
    stored = diner.ask("GET", "/experiment")
    assert stored["arms"]["time"]["weight"] == 3

    page.get_by_label("Weight of time").fill("9")
    diner.ask("PUT", "/experiment", {**stored, "control": "time"})
    page.get_by_role("button", name="Save weights").click()
    expect(page.locator("#saved")).to_contain_text("The experiment has changed")

    diner.ask("PUT", "/models/next", {"bundle": "cut"})
    page.get_by_role("link", name="Models").click()
    expect(page.locator("#models-page .bad")).to_contain_text("does not match its checksum")


@pytest.mark.parametrize("keeps_prefix", [False, True])
def test_the_console_and_the_docs_work_under_a_proxys_prefix(page, diner, keeps_prefix):
    with prefix_proxy("/recs", diner.url, keeps_prefix) as url:
        page.goto(f"{url}/")
        page.get_by_label("User", exact=True).fill("u1")
        page.get_by_role("button", name="Show").click()
        expect(list_of(page, "time").first).to_be_visible()
        page.goto(f"{url}/docs")
        page.get_by_text("/healthz").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{url}/healthz") as asked:
            page.get_by_role("button", name="Execute").click()
        assert asked.value.ok


def test_it_asks_for_the_key_and_says_when_the_service_is_gone(page, tmp_path, meals):
    keys = {"NOWNEXT_API_KEY": "caller", "NOWNEXT_ADMIN_KEY": "admin"}
    with Server(tmp_path, "--model", f"a={meals.bundle}", env=keys) as server:
        page.goto(f"{server.url}/#experiment")
        for key, shown in (("wrong", "valid key"), ("caller", "NOWNEXT_ADMIN_KEY"), ("admin", "nothing to compare")):
            page.get_by_label("This needs a key").fill(key)
            page.get_by_role("button", name="Use it").click()
            expect(page.locator("main")).to_contain_text(shown)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
