"""The console, in headless Chromium."""

import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from support.cli import nownext
from support.logs import DAY, MEALS, START
from support.processes import Redis, Server, eventually, program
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
    return (
        page.locator("#lists .card").filter(has=page.get_by_role("heading", name=model, exact=True)).locator("li .name")
    )


def show(page, user):
    page.get_by_label("User", exact=True).fill(user)
    page.get_by_label("User", exact=True).press("Enter")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


class Held:
    """Holds back the requests of one method and path, until the test lets each go on."""

    def __init__(self, page, method, path):
        self.page, self.routes = page, []
        page.route(
            f"**/{path}",
            lambda route: self.routes.append(route) if route.request.method == method else route.continue_(),
        )

    def next(self):
        eventually(lambda: self.page.wait_for_timeout(20) or self.routes)
        return self.routes.pop(0)


def test_the_time_and_its_zone_change_the_list_and_the_url_holds_the_view(page, diner):
    page.goto(diner.url)
    page.locator("form a").first.click()
    expect(page.locator("#timeline .event")).to_have_count(16)
    expect(page.locator("#history li")).to_have_count(15)
    page.mouse.click(
        *(page.locator("#timeline .event").last.bounding_box()[side] + 40 * (side == "x") for side in "xy")
    )
    page.locator("#minute").fill(str(MEALS["breakfast"] * 60))
    expect(list_of(page, "time").first).to_have_text("breakfast")
    ring = page.locator("circle.cursor").bounding_box()
    page.mouse.move(ring["x"] + 9, ring["y"] + 9)
    page.mouse.down()
    page.mouse.move(ring["x"] + 9, ring["y"] + 9 + 74, steps=4)
    page.mouse.up()
    expect(list_of(page, "time").first).to_have_text("dinner")
    page.get_by_label("Time zone").select_option("Asia/Dhaka")  # The same reading is six hours earlier there.
    expect(list_of(page, "time").first).to_have_text("lunch")
    page.wait_for_url("**zone=Asia*")
    when = page.locator("#request-time").text_content()
    page.reload()
    expect(page.locator("#request-time")).to_have_text(when)
    expect(list_of(page, "time").first).to_have_text("lunch")
    assert diner.ask("GET", "/quality")["days"] == []


def test_a_late_reply_never_shows_under_another_user(page, diner):
    diner.post("long", *((f"x{number}", START + number) for number in range(5000)))
    held = Held(page, "GET", "history?user_id=u1")
    page.goto(f"{diner.url}/#playground?user=u1")
    late = held.next()
    show(page, "long")
    expect(page.locator("#history-note")).to_contain_text("5,000 events")
    late.continue_()
    click(page, "Older")
    expect(page.locator("#history li").first).to_contain_text("x4984")


def test_texts_stay_text_and_every_page_fits_a_phone(page, diner):
    diner.ask("PUT", "/items", {"items": [{"item_id": "night", "title": MARKUP * 5, "attributes": {MARKUP: MARKUP}}]})
    diner.post(MARKUP, (MARKUP, START, MARKUP), ("lunch", START))
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert "default-src 'none'" in page.goto(diner.url).headers["content-security-policy"]
    for user, note in (("nobody", "no events"), (MARKUP, "2 events")):
        show(page, user)
        expect(page.locator("#history-note")).to_contain_text(note)
        expect(list_of(page, "time").filter(has_text=MARKUP)).to_have_count(1)
    diner.recommend(user_id="u1")
    for name, content in (
        ("Playground", "li .quiet"),
        ("Rules", "#catalogue td"),
        ("Health", ".point"),
        ("Models", "select"),
        ("Experiments", "#arms input"),
        ("+ New experiment", "[role=group]"),
    ):
        page.get_by_role("link", name=name).press("Enter")
        expect(page.locator(content).first).to_be_visible()
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360
        assert (page.locator("main img").count(), page.title()) == (0, "nownext")


def test_a_scenario_is_previewed_corrected_and_saved(page, diner):
    items = [{"item_id": meal, "title": f"Hot {meal}", "attributes": {"hour": hour}} for meal, hour in MEALS.items()]
    diner.ask("PUT", "/items", {"items": items[:3]})
    page.goto(f"{diner.url}/#rules?user=u1")
    page.get_by_label("Search titles and ids").fill("LUN hot")
    expect(page.locator("#catalogue tbody tr")).to_have_text([f"Hot lunchlunchyeshour: {MEALS['lunch']}"])
    page.get_by_label("Name", exact=True).fill("early")
    page.get_by_label("Filter", exact=True).fill("hour < 10 and huor > 1")
    expect(page.locator(".mistake mark")).to_have_text("h")
    assert page.locator(".mistake pre").evaluate("pre => pre.firstChild.data") == "hour < 10 and "
    page.get_by_label("Filter", exact=True).fill("hour == 7")
    expect(page.locator("#preview .name")).to_have_text(["Hot breakfast"])
    click(page, "Save scenario")
    expect(page.get_by_role("heading", name="early")).to_be_visible()
    assert diner.ask("GET", "/scenarios/early") == {"filter": "hour == 7"}

    page.get_by_label("Items in the list").fill("3")
    diner.ask("PUT", "/scenarios/early", {"k": 7})
    click(page, "Save scenario")  # The question whether to replace it is dismissed.
    expect(page.locator("form .bad")).to_contain_text("changed elsewhere")
    click(page, "Discard changes")
    expect(page.get_by_label("Items in the list")).to_have_value("7")


def test_edits_outlast_slow_and_failed_saves_refreshes_and_another_tab(page, diner):
    other_tab, held = page.context.new_page(), Held(page, "PUT", "experiment")
    page.goto(f"{diner.url}/#experiment")
    weight, status = page.get_by_label("Weight of time"), page.locator("#saved")
    weight.fill("3")
    page.get_by_role("button", name="Save weights").dblclick()
    slow = held.next()
    weight.fill("4")
    slow.continue_()
    expect(status).to_have_text("Unsaved")
    assert (held.routes, diner.ask("GET", "/experiment")["arms"]["time"]["weight"]) == ([], 3)
    weight.press("Enter")
    held.next().abort()
    expect(status).to_contain_text("Not saved")
    weight.press("Enter")
    held.next().continue_()
    expect(status).to_have_text("Saved.")
    weight.fill("5")
    expect(status).to_have_text("Unsaved")

    before = page.locator("#arms tbody").text_content()
    diner.recommend(user_id="newcomer")
    expect(page.locator("#arms tbody")).not_to_have_text(before)
    expect(weight).to_be_focused()
    other_tab.goto(f"{diner.url}/#experiment")
    other_tab.get_by_label("Weight of order").fill("2")
    click(other_tab, "Save weights")
    expect(other_tab.locator("#saved")).to_have_text("Saved.")
    weight.press("Enter")
    held.next().continue_()
    expect(status).to_contain_text("has changed elsewhere")
    expect(weight).to_have_value("5")


def test_an_experiment_is_started_and_ended_and_the_earlier_one_opens(page, diner):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{diner.url}/#experiment?start=1")
    expect(page.get_by_role("group", name="Arm 2").get_by_label("Model")).to_have_value("time")
    page.get_by_label("Name", exact=True).fill("money")
    page.get_by_label("Goal").select_option("value")
    page.get_by_label("Shadow model").select_option("time")
    click(page, "Start")
    expect(page.locator(".verdict")).to_contain_text("No difference yet")
    assert diner.ask("GET", "/experiment")["goal"]["metric"] == "value"
    diner.recommend(user_id="u2")
    expect(page.locator("main")).to_contain_text("time gave 100.0% of the served items too, over 1 request")
    page.get_by_label("Give all users to").select_option("b")
    click(page, "End the test")
    expect(page.locator(".verdict")).to_contain_text("The test has ended")
    assert [arm["weight"] for arm in diner.ask("GET", "/experiment")["arms"].values()] == [0, 1]
    page.get_by_role("link", name="default").click()
    expect(page.get_by_role("heading", name="default")).to_be_visible()
    expect(page.locator("#arms input")).to_have_count(0)


def test_models_are_added_swapped_and_rolled_back_while_the_playground_follows(page, diner):
    playground, answers = page.context.new_page(), [False, True, True, True]
    page.on("dialog", lambda dialog: dialog.accept() if answers.pop(0) else dialog.dismiss())
    playground.goto(f"{diner.url}/#playground?user=u1")
    page.goto(f"{diner.url}/#models")
    page.get_by_label("New model's name").fill("constructor")
    page.get_by_label("Its bundle").select_option("meals")
    click(page, "Add model")
    expect(list_of(playground, "constructor")).to_have_count(len(MEALS))
    card = page.locator(".card").filter(has=page.get_by_role("heading", name="constructor"))
    expect(card).to_contain_text("Serving meals:")
    page.locator("dd").first.select_text()
    selected = page.evaluate("String(getSelection())")
    diner.ask("PUT", "/models/constructor", {"bundle": "meals-by-order"})
    expect(card).to_contain_text("Serving meals-by-order")
    assert page.evaluate("String(getSelection())") == selected != ""

    card.get_by_label("Bundle for").select_option("shop")
    for _ in range(2):
        assert diner.ask("GET", "/models")["models"]["constructor"]["wanted"]["bundle"] == "meals-by-order"
        card.get_by_role("button", name="Swap").click()
    expect(list_of(playground, "constructor")).to_have_count(8)
    card.get_by_role("button", name="Roll back to meals-by-order").click()
    expect(card).to_contain_text("Serving meals-by-order")
    card.get_by_label("Bundle for").select_option("cut")
    card.get_by_role("button", name="Swap").click()
    expect(card.locator(".bad")).to_contain_text("does not match its checksum")


@pytest.mark.parametrize("keeps_prefix", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_the_console_and_the_docs_work_under_a_proxys_prefix(page, diner, keeps_prefix):
    with prefix_proxy("/recs", diner.url, keeps_prefix) as url:
        page.goto(f"{url}/#playground?user=u1")
        expect(list_of(page, "time").first).to_be_visible()
        page.goto(f"{url}/docs")
        page.get_by_text("/healthz").click()
        click(page, "Try it out")
        with page.expect_response(f"{url}/healthz") as asked:
            click(page, "Execute")
        assert asked.value.ok


def test_keys_and_outages(page, tmp_path, meals):
    keys, history = {"NOWNEXT_API_KEY": "caller", "NOWNEXT_ADMIN_KEY": "admin"}, page.locator("#history li")

    def use(key):
        page.get_by_label("This needs a key").fill(key)
        click(page, "Use it")

    with Redis(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as redis:
        with Server(tmp_path, "--model", f"a={meals.bundle}", "--store", redis.url, env=keys) as server:
            server.http.headers["Authorization"] = "Bearer caller"
            server.post("u", ("lunch", START), ("dinner", START + DAY))
            page.goto(f"{server.url}/#experiment")
            for key, said in (
                ("ключ", "not a valid key"),
                ("wrong", "NOWNEXT_API_KEY"),
                ("caller", "NOWNEXT_ADMIN_KEY"),
            ):
                use(key)
                expect(page.get_by_role("alert")).to_contain_text(said)
            page.get_by_role("link", name="Models").click()
            expect(page.locator("main")).to_contain_text("Serving meals")
            expect(page.get_by_label("This needs a key")).to_have_count(0)
            click(page, "Forget key")
            use("admin")

            page.goto(f"{server.url}/#playground?user=u")
            expect(page.locator(".because").first).to_be_visible()
            redis.kill()
            expect(page.locator(".notice")).to_contain_text("The store does not answer")
            expect(page.locator("#lists")).to_contain_text("Degraded")
            redis.start()
            expect(page.locator("#lists .because").first).to_be_visible()
            expect(page.locator(".notice")).to_have_count(0)
            expect(history).to_have_count(2)

            server.signal(signal.SIGSTOP)
            page.locator("#minute").fill("15")
            expect(page.locator("#lists")).to_contain_text("Timeout")
        show(page, "another")
        expect(page.locator("#lists")).to_contain_text("does not answer")
        expect(page.locator("main li")).to_have_count(0)
