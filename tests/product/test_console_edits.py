"""The console loses no edit and claims nothing unknown: two tabs, late and lost replies, Redis and two workers."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from nownext_service.store.redis.keys import Keys
from support.console import Held, agree, card, click
from support.processes import Redis, Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis"), "--appendonly", "yes", "--appendfsync", "always") as redis:
        yield redis


@pytest.fixture(scope="module")
def server(tmp_path_factory, redis, meals, meals_by_order):
    folder = tmp_path_factory.mktemp("edits")
    for name, trained in (("one", meals), ("two", meals_by_order)):
        shutil.copytree(trained.bundle, folder / "models" / name)
    models = "--model", f"m={meals.bundle}", "--models-dir", folder / "models"
    with Server(folder, *models, "--store", redis.url, "--workers", 2) as server:
        yield server


@pytest.fixture
def page(page):
    agree(page)
    return page


@pytest.fixture
def other(page):
    tab = page.context.new_page()
    agree(tab)
    return tab


def length(page):
    return page.get_by_label("Items in the list")


def status(page):
    return page.locator(".footer .status:not(:empty)")


def start(server, name):
    arms = {arm: {"weight": 1, "model": "m"} for arm in "ab"}
    server.ask("PUT", "/experiment", {"name": name, "arms": arms, "control": "a"})


def test_of_two_tabs_that_save_at_once_one_is_told_and_keeps_its_edit(page, other, server):
    server.ask("PUT", "/scenarios/home", {"k": 1})
    held = []
    for tab, k in ((page, "2"), (other, "3")):
        held.append(Held(tab, "PUT", "scenarios/home"))
        tab.goto(f"{server.url}/#rules?scenario=home")
        length(tab).fill(k)
        click(tab, "Save scenario")
    first, second = (own.next() for own in held)
    first.continue_()
    expect(status(page)).to_have_text("Saved.")
    second.continue_()
    expect(status(other)).to_contain_text("Not saved. It was changed elsewhere")
    expect(length(other)).to_have_value("3")
    assert server.ask("GET", "/scenarios/home") == {"k": 2}
    held[1].release()
    click(other, "Replace it with mine")
    expect(status(other)).to_have_text("Saved.")
    expect(length(page)).to_have_value("3")
    expect(status(page)).to_have_count(0)


def test_a_scenario_that_was_deleted_elsewhere_is_no_blank_form(page, other, server):
    server.ask("PUT", "/scenarios/gone", {"filter": "item_id != 'night'"})
    for tab in (page, other):
        tab.goto(f"{server.url}/#rules?scenario=gone")
    length(page).fill("2")
    click(other, "Delete")
    expect(card(other, "gone")).to_contain_text("There is no scenario of this name")
    expect(page.locator(".footer")).to_contain_text("It was deleted elsewhere")
    click(page, "Save scenario")
    expect(status(page)).to_contain_text("Not saved")
    click(page, "Create it again")
    expect(status(page)).to_have_text("Saved.")
    assert server.ask("GET", "/scenarios/gone") == {"k": 2, "filter": "item_id != 'night'"}


def test_a_new_scenario_replaces_none_and_edits_outlast_other_pages_and_a_reload(page, server):
    server.ask("PUT", "/scenarios/taken", {"k": 1})
    page.goto(f"{server.url}/#rules")
    page.get_by_label("Name", exact=True).fill("taken")
    length(page).fill("4")
    click(page, "Save scenario")
    expect(status(page)).to_have_text("Not saved. A scenario has that name already.")
    page.get_by_label("Name", exact=True).fill("free")
    expect(status(page)).to_have_text("Unsaved")
    page.get_by_role("link", name="Models").click()
    page.reload()
    page.locator("#unsaved").get_by_role("link", name="a new scenario").click()

    held = Held(page, "PUT", "scenarios/free")
    page.get_by_role("button", name="Save scenario").dblclick()
    slow = held.next()
    length(page).fill("5")
    slow.continue_()
    expect(card(page, "free").locator(".status:not(:empty)")).to_have_text("Unsaved")
    assert (held.routes, server.ask("GET", "/scenarios/free")) == ([], {"k": 4})
    click(page, "Save scenario")
    held.next().continue_()
    expect(status(page)).to_have_text("Saved.")
    assert [server.ask("GET", f"/scenarios/{name}")["k"] for name in ("taken", "free")] == [1, 5]


def test_a_write_without_a_reply_is_unknown_until_a_read_tells(page, server):
    server.ask("PUT", "/scenarios/lost", {"k": 1})
    held = Held(page, "PUT", "scenarios/lost")
    page.goto(f"{server.url}/#rules?scenario=lost")
    length(page).fill("2")
    click(page, "Save scenario")
    held.lose_reply()
    expect(status(page)).to_have_text("Saved.")

    length(page).fill("3")
    click(page, "Save scenario")
    late = held.next()
    late.abort()
    expect(status(page)).to_contain_text("It is not known whether this was saved. So far, the service does not show")
    length(page).fill("4")
    server.ask("PUT", "/scenarios/lost", late.request.post_data_json, headers=late.request.headers)  # It arrives.
    expect(status(page)).to_have_text("Unsaved")
    click(page, "Save scenario")
    held.next().continue_()
    expect(status(page)).to_have_text("Saved.")
    assert server.ask("GET", "/scenarios/lost") == {"k": 4}


def test_a_typed_weight_stays_with_its_experiment(page, server):
    start(server, "first")
    page.goto(f"{server.url}/#experiment")
    weight = page.get_by_label("Weight of b")
    weight.fill("3")
    before = page.locator("#arms tbody").text_content()
    eventually(lambda: server.recommend(user_id="newcomer")["experiment"] == "first")
    expect(page.locator("#arms tbody")).not_to_have_text(before)
    expect(weight).to_be_focused()
    weight.press("Enter")
    expect(status(page)).to_have_text("Saved.")
    assert server.ask("GET", "/experiment")["arms"]["b"]["weight"] == 3

    weight.fill("5")
    start(server, "second")
    expect(page.locator("#weights")).to_contain_text("The experiment second has taken this one's place")
    expect(weight).to_have_value("5")
    expect(page.get_by_role("button", name="Save weights")).to_be_disabled()


def test_of_two_tabs_that_start_a_test_of_one_name_the_second_is_refused(page, other, server):
    held = Held(other, "PUT", "experiment")
    for tab, days in ((other, "7"), (page, "2")):
        tab.goto(f"{server.url}/#experiment?start=1")
        tab.get_by_label("Name", exact=True).fill("spring")
        tab.get_by_label("Horizon").fill(days)
        click(tab, "Start")
        if tab is other:
            late = held.next()
    expect(page.get_by_role("heading", name="spring")).to_be_visible()
    late.continue_()
    expect(status(other)).to_contain_text("Not started. It was changed elsewhere")
    click(other, "Start")
    expect(status(other)).to_have_text("Not started. An experiment has that name. Choose another.")
    assert server.ask("GET", "/experiment")["goal"]["horizon"] == "2d"


def test_a_start_whose_reply_is_lost_is_found_however_its_horizon_is_spelled(page, server):
    held = Held(page, "PUT", "experiment")
    page.goto(f"{server.url}/#experiment?start=1")
    page.get_by_label("Name", exact=True).fill("weekly")
    page.get_by_label("Horizon").fill("7")
    click(page, "Start")
    held.lose_reply()
    expect(page.get_by_role("heading", name="weekly")).to_be_visible()


def test_a_rollback_serves_only_the_bundle_that_it_named(page, server):
    def swap(bundle):
        server.ask("PUT", "/models/m", {"bundle": bundle})
        eventually(lambda: served() == bundle)

    def served():
        """The wanted bundle, once both workers have it."""
        model = server.ask("GET", "/models")["models"]["m"]
        return model["workers"] == {model["wanted"]["version"]: 2} and model["wanted"]["bundle"]

    swap("two")
    held = Held(page, "POST", "models/m/rollback")
    page.goto(f"{server.url}/#models")
    click(page, "Roll back to the bundle that the server started with")
    late = held.next()
    swap("one")
    late.continue_()
    expect(status(page)).to_contain_text("Not done. It was changed elsewhere")
    assert eventually(served) == "one"

    click(page, "Roll back to two")
    held.lose_reply()
    expect(status(page)).to_have_text("The workers have been told to go back to two.")
    assert eventually(served) == "two"
    swap("one")
    shutil.rmtree(server.folder / "models" / "two")
    expect(card(page, "m")).to_contain_text("It cannot roll back: two was deleted or replaced.")


def test_health_tells_of_a_full_store_and_of_a_retrained_bundle_that_no_longer_serves(page, server, redis):
    last = {"time": "2026-03-01T03:00:00Z", "result": "live", "reason": "It won.", "bundle": "nightly"}
    redis.call("HSET", Keys().document("retraining"), "revision", 1, "text", json.dumps({"m": last}))
    page.goto(f"{server.url}/#health")
    expect(card(page, "Retraining")).to_contain_text("went live. It has since been rolled back or swapped out")
    redis.call("CONFIG", "SET", "maxmemory", 1)
    try:
        expect(card(page, "Store")).to_contain_text("The store is full")
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)
    expect(card(page, "Store")).to_contain_text("The store answers, and takes writes")


def test_an_edit_outlasts_an_outage_of_redis(page, server, redis):
    server.ask("PUT", "/scenarios/kept", {"k": 1})
    page.goto(f"{server.url}/#rules?scenario=kept")
    length(page).fill("2")
    redis.kill()
    expect(page.locator("#trouble")).to_contain_text("The store does not answer")
    click(page, "Save scenario")
    expect(status(page)).to_contain_text("It is not known whether this was saved")
    redis.start()
    expect(status(page)).to_contain_text("So far, the service does not show it")

    def is_saved():  # The other worker may not have noticed Redis yet.
        if "Sending" not in (said := status(page).text_content()) and said != "Saved.":
            length(page).press("Enter")
        return said == "Saved."

    eventually(is_saved)
    assert eventually(lambda: server.http.get("/scenarios/kept").json().get("k")) == 2
