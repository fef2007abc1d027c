"""Clicks and keys in the console, when a timer, a poll or a late reply comes between them."""

import pytest
from playwright.sync_api import expect

from support.console import Held, agree, card, click
from support.processes import Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory, groceries, bundles):
    with Server(
        tmp_path_factory.mktemp("input"), "--model", f"m={groceries.bundle}", "--models-dir", bundles
    ) as server:
        yield server


def test_on_a_busy_machine_a_link_is_not_undone_by_the_change_just_before_it(page, server):
    page.goto(f"{server.url}/#playground?user=ann&at=2024-03-01T08:00:00Z")
    expect(page.locator("#clock")).to_be_visible()
    page.evaluate(
        """() => {
            document.querySelector("#clock button").click(); // "Now", which reaches the URL after a pause.
            setTimeout(() => document.querySelector("nav a[href^='#models']").click());
            const end = performance.now() + 500; // Past that pause, so both timers are due together.
            while (performance.now() < end);
        }"""
    )
    expect(page.locator("#models-page")).to_be_visible()
    expect(page).to_have_url(f"{server.url}/#models?user=ann")


def test_a_change_is_not_undone_by_the_choice_of_a_user_just_before_it_and_back_returns(page, server):
    before = f"{server.url}/#playground?user=ann&at=2024-03-01T08:00:00Z"
    page.goto(before)
    user = page.get_by_label("User", exact=True)
    user.fill("bob")
    page.evaluate("for (const step of ['form button', '#clock button']) document.querySelector(step).click()")
    expect(page).to_have_url(f"{server.url}/#playground?user=bob")
    page.go_back()
    expect(user).to_have_value("ann")
    expect(page).to_have_url(before)


def test_the_user_box_names_the_user_whom_a_link_has_chosen(page, server):
    page.goto(f"{server.url}/#playground?user=ann")
    user = page.get_by_label("User", exact=True)
    user.fill("bob")
    page.goto(f"{server.url}/#rules?user=cy")
    expect(user).to_have_value("cy")


def test_a_half_typed_year_outlasts_a_redraw(page, server):
    page.goto(f"{server.url}/#playground?user=ann&at=2024-03-01T08:00:00Z")
    page.get_by_label("Date").press("ArrowRight")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("20")
    page.evaluate("dispatchEvent(new Event('resize'))")
    page.keyboard.type("23")
    expect(page.locator("#request-time")).to_contain_text("2023-03-01")


def test_typing_goes_on_when_the_first_save_of_a_scenario_ends(page, server):
    held = Held(page, "PUT", "scenarios/typed")
    page.goto(f"{server.url}/#rules")
    page.get_by_label("Name", exact=True).fill("typed")
    click(page, "Save scenario")
    save = held.next()
    length = page.get_by_label("Items in the list")
    length.fill("1")
    expect(page.get_by_role("button", name="Save scenario")).to_be_disabled()
    save.continue_()
    expect(card(page, "typed")).to_be_visible()
    page.keyboard.type("2")
    expect(length).to_have_value("12")


def test_the_catalogues_next_button_keeps_its_place_and_the_focus(page, server):
    server.ask("PUT", "/items", {"items": [{"item_id": f"more-{number}"} for number in range(100)]})
    page.goto(f"{server.url}/#rules")
    for part in ("#rules-page a.tag", "#preview li", "#catalogue td"):
        expect(page.locator(part).first).to_be_visible()
    held = Held(page, "POST", "items/search")
    button = page.get_by_role("button", name="Next items")
    button.evaluate("button => button.scrollIntoView()")
    before = button.bounding_box()
    button.press("Enter")
    expect(page.locator("#catalogue")).to_contain_text("Loading")
    expect(button).to_be_disabled()
    assert button.bounding_box() == pytest.approx(before, abs=1)
    held.release()
    expect(page.locator("#catalogue td").first).to_be_visible()
    expect(button).to_be_focused()


def test_a_models_buttons_are_offered_only_when_a_click_would_count(page, server):
    def serve(bundle):
        server.ask("PUT", "/models/other", {"bundle": bundle})
        eventually(lambda: (server.ask("GET", "/models")["models"]["other"]["loaded"] or {}).get("bundle") == bundle)

    agree(page)
    serve("meals")
    serve("shop")
    listing, rollback = Held(page, "GET", "bundles"), Held(page, "POST", "models/other/rollback")
    page.goto(f"{server.url}/#models")
    model = card(page, "other")
    expect(model).to_contain_text("Serving shop")
    expect(model.get_by_role("button")).to_have_count(0)
    listing.release()
    click(model, "Roll back to meals")
    late = rollback.next()
    expect(model.get_by_role("button", disabled=True)).to_have_text(["Swap", "Roll back to meals", "Remove model"])
    expect(model.get_by_role("button", name="Roll back")).to_be_focused()
    late.continue_()
    expect(model).to_contain_text("Serving meals")
    expect(model.get_by_role("button", name="Remove model")).to_be_enabled()
