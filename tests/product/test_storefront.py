"""nownext.js and the demo's storefront, in headless Chromium. The storefront has another origin than the server."""

import re
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from nownext.demo.shop import ITEM_IDS, TITLES
from support.pages import KEYS, token_for
from support.processes import NOWNEXT, Server, eventually

pytestmark = pytest.mark.slow

OWN_ITEMS = "nownext.recommend({only_seen: true}).then((list) => list.error ?? list.items.map((item) => item.item_id))"


@pytest.fixture(scope="module")
def demo(tmp_path_factory, demo_folder):
    folder = tmp_path_factory.mktemp("storefront")
    shutil.copytree(demo_folder[0], folder / "nownext-demo")
    with Server(folder, command=(*NOWNEXT, "demo"), env=KEYS) as server:
        server.http.headers["authorization"] = "Bearer admin"
        server.shop = re.search(r"see the lists follow: (\S+)", server.log())[1]
        yield server


@pytest.fixture
def device(browser):
    problems = []
    with browser.new_context(timezone_id="Europe/Berlin") as context:
        context.on("weberror", lambda problem: problems.append(problem.error))
        # Lists wait for a few seconds at most, which is too little on a busy machine.
        context.add_init_script("AbortSignal.timeout = () => undefined")
        yield context
    assert problems == []


@pytest.fixture
def new_tab(device, demo):
    """Opens a page of the shop's origin that has only the script."""

    def open_tab(script=""):
        page = device.new_page()
        page.goto(f"{demo.shop}/products.json")
        page.set_content(f'<script src="{demo.url}/nownext.js" data-key="public"></script>')
        page.evaluate(f"async () => {{ {script} }}")
        return page

    return open_tab


def history(demo, user_id):
    return [(event["type"], event["item_id"]) for event in demo.history(user_id)]


def listed(page):
    expect(page.locator("#recommended .card").first).to_be_visible()
    return page.locator("#recommended .card b").all_inner_texts()


def test_a_newcomer_sees_the_lists_follow_and_finds_the_clicks_under_placements(device, demo):
    page = device.new_page()
    page.goto(demo.shop)
    page.get_by_role("button", name="I agree").click()
    first = listed(page)
    wanted = next(title for title in TITLES["barbecue"] if title not in first)
    page.locator(".shelf").get_by_text(wanted).click()
    expect(page.get_by_role("heading", name=wanted)).to_be_visible()
    visitor = page.evaluate("nownext.visitorId()")
    eventually(lambda: history(demo, visitor) == [("view", ITEM_IDS[wanted])])
    page.get_by_role("link", name="The corner shop").click()
    expect(page.locator("#recommended")).to_contain_text("Made for you")
    assert listed(page) != first

    for scenario in ("home", "product", "cart"):
        expect(page.locator("#recommended")).to_contain_text(f"Scenario: {scenario}")
        title = listed(page)[0]
        page.locator("#recommended .card").first.click()
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        if scenario != "home":
            page.get_by_role("button", name="Add to cart").click()
    total = float(page.get_by_role("button", name="Order for").inner_text().partition("£")[2])
    page.get_by_role("button", name="Order for").click()
    expect(page.get_by_role("heading", name="Thank you")).to_be_visible()

    def earned():
        found = [own for own in demo.ask("GET", "/placements")["placements"] if own["scenario"]]
        clicked = {own["scenario"] for own in found if own["clicked_lists"]}
        return clicked, sum(own["revenue"] for own in found)

    eventually(lambda: earned() == ({"home", "product", "cart"}, pytest.approx(total)))
    page.get_by_role("link", name="See which list earned it").click()
    expect(page.locator("tr", has_text="/complements")).to_contain_text("cart")


def test_the_storefront_takes_no_order_and_gives_no_report_to_another_site(demo):
    with httpx.Client(base_url=demo.shop, trust_env=False) as http:
        order = {"visitor_id": "v", "item_ids": ["101"]}
        assert http.post("/orders", json=order, headers={"origin": "https://other.example"}).status_code == 403
        assert http.post("/orders", json={**order, "item_ids": ["x"]}, headers={"origin": demo.shop}).status_code == 422
        assert http.get("/placements.json", headers={"host": "other.example"}).status_code == 403


def test_nothing_is_stored_or_sent_without_consent(device, demo, new_tab):
    sent = []
    device.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page = new_tab(f"await nownext.track('101'); await nownext.login('{token_for('shy')}')")
    assert (page.evaluate(OWN_ITEMS), page.evaluate("nownext.visitorId()")) == ("no_consent", None)
    assert (sent, device.storage_state()) == ([], {"cookies": [], "origins": []})
    assert page.evaluate("nownext.consent(true), nownext.track('102')")
    assert [(event["item_id"], event["timezone"]) for event in demo.history("shy")] == [("102", "Europe/Berlin")]
    assert not page.evaluate("nownext.consent(false), nownext.track('103')")
    assert (len(sent), device.storage_state()["origins"]) == (1, [])


def test_a_login_merges_and_after_a_logout_no_tab_knows_the_user(demo, new_tab):
    login = f"await nownext.login('{token_for('first')}')"
    page = new_tab(f"nownext.consent(true); await nownext.track('101'); {login}")
    other = new_tab(f"nownext.consent(true); {login}; await nownext.track('102')")
    assert sorted(page.evaluate(OWN_ITEMS)) == ["101", "102"]
    assert new_tab("nownext.consent(true)").evaluate(OWN_ITEMS) == []  # As after the end of a session.
    page.evaluate("nownext.logout()")
    assert page.evaluate(OWN_ITEMS) == []
    eventually(lambda: other.evaluate(OWN_ITEMS) == [])
    assert other.evaluate("nownext.track('103')")
    other.evaluate(f"nownext.login('{token_for('second')}')")
    assert [[item_id for _, item_id in history(demo, user)] for user in ("first", "second")] == [
        ["101", "102"],
        ["103"],
    ]


def test_a_list_that_comes_after_the_logout_is_not_the_last_persons(new_tab):
    page = new_tab(f"nownext.consent(true); nownext.login('{token_for('leaving')}'); await nownext.track('101')")
    held = []
    page.route("**/recommend*", lambda route: route.continue_() if held else held.append(route))
    page.evaluate(f"() => {{ window.late = {OWN_ITEMS} }}")
    eventually(lambda: page.wait_for_timeout(20) or held)
    page.evaluate("nownext.logout()")
    held[0].continue_()
    assert page.evaluate("late") == []


def test_a_visitor_whom_the_shops_server_has_merged_gets_a_new_id(demo, new_tab):
    page = new_tab("nownext.consent(true)")
    old = page.evaluate("nownext.visitorId()")
    demo.ask("POST", "/users/merge", {"from_user_id": old, "into_user_id": "merged"})
    assert page.evaluate("nownext.track('104', 'view')")
    assert (history(demo, "merged"), history(demo, page.evaluate("nownext.visitorId()"))) == ([], [("view", "104")])


def test_an_event_outlives_its_page_and_a_lost_reply_doubles_nothing(demo, new_tab):
    page = new_tab("nownext.consent(true); addEventListener('pagehide', () => nownext.track('106', 'leave'))")
    visitor = page.evaluate("nownext.visitorId()")
    page.route("**/events*", lambda route: (route.fetch(), route.abort()), times=1)
    assert page.evaluate("nownext.track('105', 'view')")
    assert demo.metric("events_total", outcome="duplicate") == 1
    page.goto("about:blank")
    eventually(lambda: history(demo, visitor) == [("view", "105"), ("leave", "106")])


def test_the_snippet_in_the_docs_works_and_only_on_an_allowed_site(device, demo):
    text = (Path(__file__).parents[2] / "docs" / "browser.md").read_text()
    snippet = re.search(r"```html\n(.*?)```", text, re.DOTALL)[1]
    snippet = snippet.replace("https://recs.shop.example", demo.url).replace("PUBLIC_KEY", "public")
    page = device.new_page()
    page.goto(f"{demo.shop}/products.json")
    page.set_content(snippet)
    expect(page.locator("li a")).to_have_count(6)
    page.goto(f"{demo.url.replace('127.0.0.1', 'localhost')}/healthz")
    page.set_content(snippet)
    assert page.evaluate(f"nownext.consent(true), {OWN_ITEMS}") == "unreachable"
