"""The console's pages, in headless Chromium."""

import random
import signal

import pytest
from playwright.sync_api import expect

from nownext_core.bundle.starter import write_starter
from nownext_core.data.times import now
from nownext_core.filters.syntax import parse
from support.cli import nownext
from support.console import Held, agree, card, click, list_of, show
from support.logs import DAY, MEALS, START
from support.processes import Redis, Server
from support.proxy import prefix_proxy

# The diner is loaded in an event loop, so it must come before the browser.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("diner")]

MARKUP = '<img src=x onerror="document.title=1">'
PICTURES = "http://127.0.0.1:9"  # The tests answer for it.


@pytest.fixture(scope="module")
def diner(tmp_path_factory, bundles, meal_log):
    folder = tmp_path_factory.mktemp("console")
    store = f"sqlite:///{folder / 'store.db'}"
    nownext("load", meal_log, "--store", store)
    models = ("--model", f"order={bundles / 'meals-by-order'}", "--model", f"time={bundles / 'meals'}")
    with Server(folder, *models, "--models-dir", bundles, "--store", store, "--root-path", "/recs/") as server:
        yield server


@pytest.fixture(scope="module")
def grocer(tmp_path_factory, groceries):
    folder = tmp_path_factory.mktemp("grocer")
    with Server(folder, "--model", f"m={groceries.bundle}", "--allow-images", PICTURES) as server:
        yield server


def test_the_time_and_its_zone_change_the_list_and_the_url_holds_the_view(page, diner):
    page.goto(diner.url)
    page.locator("form a").first.click()
    expect(page.locator("#timeline .event")).to_have_count(16)
    expect(page.locator("#history li")).to_have_count(15)
    page.get_by_label("Date").fill("2024-03-01")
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
    for name in ("Rules", "Playground"):
        page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("#request-time")).to_have_text(when)
    assert diner.ask("GET", "/quality")["days"] == []


def test_the_ring_is_on_the_requests_day_and_arrow_keys_pass_the_hour_that_the_clocks_skip(page, diner):
    page.goto(f"{diner.url}/#playground?user=u1&at=2026-03-08T06:45:00Z&zone=America/New_York")
    heading = page.locator("#request-time")
    expect(page.locator("#timeline .event")).to_have_count(16)
    ring = page.locator("circle.cursor").bounding_box()
    page.mouse.click(ring["x"] + 6, ring["y"] + 12)
    expect(heading).to_contain_text("2026-03-08 01:45")
    newest = page.locator("#timeline .event").last.bounding_box()
    assert ring["x"] > 5 * newest["x"]  # The events span two months, and the request is two years later.
    for key, reading in (("ArrowRight", "03:00"), ("ArrowLeft", "01:45")):
        page.locator("#minute").press(key)
        expect(heading).to_contain_text(f"2026-03-08 {reading}")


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
    diner.ask("POST", "/events", {"events": [{"user_id": "u", "item_id": "i", MARKUP: 1}]})
    for name, content in (
        ("Placements", ".placement"),
        ("Set-up", ".problems li"),
        ("Playground", "li .quiet"),
        ("Rules", "#catalogue td"),
        ("Health", ".point"),
        ("Models", "select"),
        ("Experiments", "#arms td"),
        ("+ New experiment", "[role=group]"),
    ):
        page.get_by_role("link", name=name, exact=True).press("Enter")
        expect(page.locator(content).first).to_be_visible()
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360
        assert (page.locator("main img").count(), page.title()) == (0, "nownext")


def test_a_rule_is_written_without_syntax_and_the_preview_says_why_an_item_is_missing(page, grocer):
    def choose(group, row, attribute, test):
        condition = page.get_by_role("group", name=group, exact=True).locator(".condition").nth(row)
        condition.get_by_label("Attribute").select_option(label=attribute)
        condition.get_by_label("Test").select_option(label=test)
        return condition.get_by_label("Value")

    def pick(label, words, title):
        page.get_by_label(label, exact=True).fill(words)
        page.locator(".choices .name").get_by_text(title, exact=True).click()

    def why(title, answer):
        pick("Why is an item missing?", title, title)
        expect(page.locator("#why")).to_contain_text(answer)
        click(page, f"Remove {title}")

    listed = page.locator("#preview .name")
    page.goto(f"{grocer.url}/#rules")
    page.get_by_label("Name", exact=True).fill("cheap")
    page.get_by_label("Items in the list").fill("3")
    page.get_by_label("Order").select_option(label="price, highest first")
    click(page, "Add a condition")
    choose("Which items", 0, "category", "includes").select_option(label="Yogurt (25)")
    click(page, "Add a condition")
    choose("Which items", 1, "price", "is under").fill("2")
    click(page, "Add a boost")
    expect(page.locator("#preview li .quiet")).to_contain_text(["price: 1.5"] * 3)
    expect(page.locator("#editor .bad")).to_have_count(0)
    choose("Boost 1", 0, "brand", "is not").select_option("'House'")

    pick("Pin an item", "dairy mil", "Milk")
    expect(page.locator("#preview .notice")).to_have_text(
        "The pin of Milk does not apply: the item does not pass the conditions."
    )
    click(page, "Remove pin 1")
    pick("Pin an item", "yogurt-7", "Yogurt-7")
    expect(listed.first).to_have_text("Yogurt-7")
    why("Pasta-1", "It cannot be listed: the item does not pass the conditions.")
    why("Yogurt-14", "The rules allow it, but it comes at about position")
    click(page, "Save scenario")
    expect(card(page, "cheap")).to_contain_text("Saved.")
    assert grocer.ask("GET", "/scenarios/cheap") == {
        "k": 3,
        "sort": "-price",
        "filter": "'Yogurt' in categories and price < 2",
        "boost": [{"filter": "(brand != 'House' or brand is null)", "factor": 2}],
        "pin": [{"item_id": "yogurt-7", "position": 1}],
    }

    page.get_by_role("button", name="Edit as text").first.click()
    text = page.get_by_label("Which items, as text")
    text.fill("price < 10 and prise > 1")
    expect(page.locator(".mistake p")).to_have_text("There is no attribute 'prise'. Did you mean 'price'?")
    assert page.locator(".mistake pre").evaluate("pre => pre.firstChild.data") == "price < 10 and "
    click(page, "Save scenario")
    expect(page.locator("#editor .footer")).to_contain_text("Not saved. “Which items” has a mistake.")
    text.fill(page.locator(".filter code").text_content())  # The example fits this shop.
    expect(listed.first).to_be_visible()
    expect(page.locator("#editor .bad")).to_have_count(0)
    text.fill("organic")
    click(page, "Back to the form")
    expect(page.get_by_label("Test").first).to_have_value("yes")


def test_a_list_about_an_item_is_previewed_without_a_user(page, grocer):
    grocer.ask("PUT", "/scenarios/product", {"k": 3, "exclude_seen": True, "exclude_recent": "2d"})
    served = grocer.ask("POST", "/similar", {"item_id": "yogurt-7", "scenario": "product", "track": False})["items"]
    page.goto(f"{grocer.url}/#rules?scenario=product&route=similar&item=yogurt-7")
    expect(page.locator("#preview .name")).to_have_text([item["title"] for item in served])


def test_the_form_and_the_service_read_a_filter_alike(page, grocer):
    def operands(node):
        if node.kind == "test":
            return {operand.content for operand in node.parts.operands}
        return set().union(*map(operands, [node.parts] if node.kind == "not" else node.parts))

    chance = random.Random(1)
    texts = ["a", "pack size", "and", "NULL", "L'Oréal", 'x"y', "$value", "$&", "a) or (b", ":p", "1", "é", "a\nb"]
    tests = ["has", "lacks", "is", "is_not", "under", "at_least", "other", "without"]
    cases = [
        [[(*chance.sample(texts, 2), chance.choice(tests)) for _ in range(chance.randint(1, 3))] for _ in range(groups)]
        for groups in [1, 2, 3] * 60
    ]
    page.goto(f"{grocer.url}/#models")
    found, unreadable = page.evaluate(
        """async ([cases, others]) => {
            const { quoted, readFilter, writeFilter } = await import("./static/filters.js");
            const condition = ([attribute, value, test]) => ({ attribute, test, value: quoted(value) });
            const written = cases.map((groups) => writeFilter(groups.map((group) => group.map(condition))));
            return [written.map((text) => [text, writeFilter(readFilter(text))]), others.map(readFilter)];
        }""",
        [
            cases,
            ["a or b and c", "(a and b) or c", "(a) or (b", "price < cost", "true", "not (a or b)", "a = 'x", "a and"],
        ],
    )
    for groups, (text, again) in zip(cases, found, strict=True):
        assert operands(parse(text)) == {own for group in groups for condition in group for own in condition[:2]}
        assert again == text
    assert unreadable == [None] * 8


def test_the_preview_and_the_playground_give_the_list_of_the_users_own_arm(page, diner):
    diner.ask("PUT", "/scenarios/arm", {"filter": "item_id != :never", "params": {"never": "lunch"}})
    diner.ask("PUT", "/scenarios/home", {"filter": "item_id != :page", "k": 2})
    arms = {"a": {"weight": 0, "model": "order"}, "b": {"weight": 1, "model": "time", "scenario": "arm"}}
    diner.ask("PUT", "/experiment", {"name": "arms", "arms": arms, "control": "a"})
    at = "2024-03-05T19:00:00Z"
    served = diner.top(user_id="u3", at=at, scenario="home", params={"page": "night"})
    assert served == ["dinner", "breakfast"]
    page.goto(f"{diner.url}/#rules?user=u3&scenario=home&at={at}")
    expect(page.locator("#preview")).to_contain_text("Give a value for :page")
    page.get_by_label("Value of :page").fill("night")
    expect(page.locator("#preview .name")).to_have_text(served)
    page.get_by_role("link", name="Playground").click()
    expect(list_of(page, "time")).to_have_text(served)
    expect(card(page, "time")).to_contain_text("This user gets this list")

    page.goto(f"{diner.url}/#rules?user=u3&scenario=arm")  # The stored form of the edited scenario must not apply.
    expect(page.locator("#preview .name")).to_have_count(3)
    click(page, "Remove this condition")
    expect(page.locator("#preview .name")).to_have_count(4)


def test_reasons_pictures_and_placements_are_in_a_shops_words(page, grocer):
    page.route(f"{PICTURES}/**", lambda route: route.fulfill(content_type="image/svg+xml", body="<svg/>"))
    items = [
        {"item_id": "milk", "attributes": {"image_link": f"{PICTURES}/milk.svg"}},
        {"item_id": "sauce-1", "title": "", "attributes": {"image_link": "https://elsewhere.example/sauce.png"}},
    ]
    grocer.ask("PUT", "/items", {"items": items})
    grocer.ask("PUT", "/scenarios/usual", {"only_seen": True})
    purchases = [("milk", START + day * DAY, "purchase", 1) for day in (1, 2, 4)]
    grocer.post("ann", *purchases, ("milk", START + 5 * DAY, "view"), ("sauce-1", START, "view"))
    page.goto(f"{grocer.url}/#playground?user=ann&scenario=usual&at=2024-02-01T00:00:00Z")
    lines = card(page, "m").locator("li")
    expect(lines.filter(has_text="Milk")).to_contain_text("Bought 3 times, last on 5 Jan")
    expect(lines.filter(has_text="sauce-1")).to_contain_text("Viewed once, on 1 Jan")
    expect(lines.locator("img")).to_have_attribute("src", f"{PICTURES}/milk.svg")

    reply = grocer.recommend(user_id="ann", scenario="usual")
    grocer.recommend(user_id="ann", scenario="usual")
    order = {"user_id": "ann", "item_id": "milk", "value": 1234.5, "request_id": reply["request_id"]}
    grocer.ask("POST", "/events", {"events": [order]})
    page.goto(grocer.url)
    expect(page.locator(".tiles dt + dd")).to_have_text(["1,234.50", "50.0%", "2"])
    expect(card(page, "usual (for the user)").locator("li")).to_have_text("Milk1,234.50 · chosen 1 time")
    page.get_by_role("link", name="Edit its rules").click()
    page.get_by_label("Search titles, categories and ids").fill("sauce-1")
    expect(page.locator("#catalogue")).to_contain_text("--allow-images https://elsewhere.example")


def test_a_chart_has_gaps_ends_today_and_tells_its_series_apart(page, grocer):
    page.clock.set_fixed_time("2026-03-10T12:00:00Z")
    row = {"scenario": None, "users": 5, "hit_share": 0.2, "coverage": 1, "replies": 5, "fallback_share": 0}
    days = [{**row, "model": f"m{model}", "day": f"2026-03-0{day}"} for day in (1, 2, 5) for model in range(8)]
    page.route("**/quality", lambda route: route.fulfill(json={"days": days}))
    page.goto(f"{grocer.url}/#health")
    chart = page.get_by_role("img", name="Took an item")
    expect(chart.locator(".trace")).to_have_count(8)
    expect(chart.locator("text").last).to_have_text("10 Mar")
    assert len(set(chart.locator(".trace").evaluate_all("all => all.map((one) => getComputedStyle(one).stroke)"))) == 8


def test_the_first_run_shows_what_has_arrived_and_the_next_step(page, tmp_path):
    write_starter(tmp_path / "starter")
    step = page.locator("#next-step")
    with Server(tmp_path, "--model", f"first={tmp_path / 'starter'}") as server:
        page.goto(server.url)
        expect(step).to_have_text("Next step: send events.")
        expect(page.locator(".next pre").first).to_contain_text(f'<script src="{server.url}/nownext.js"')
        server.post("undefined", ("tea",))
        expect(page.locator(".problems")).to_contain_text("1 event rejected: user_id is a placeholder")
        server.post("ann", ("tea", now() // 1000 - 60, "view"))
        expect(step).to_have_text("Next step: show a list.")
        server.recommend(user_id="ann")
        expect(step).to_have_text("Next step: train a model.")
        assert "undefined" not in str(server.ask("POST", "/items/search", {}))
        page.get_by_role("link", name="Models").click()
        expect(card(page, "first")).to_contain_text("This is the starter")


def test_an_experiment_is_started_and_ended_and_the_earlier_one_opens(page, diner):
    questions = agree(page)
    models = Held(page, "GET", "models")
    page.goto(f"{diner.url}/#experiment?start=1")
    page.get_by_label("Name", exact=True).fill("money")  # Before the models are known.
    models.release()
    expect(page.get_by_role("group", name="Arm 2").get_by_label("Model")).to_have_value("time")
    page.get_by_label("Goal").select_option("value")
    page.get_by_label("Horizon").fill("30")
    page.get_by_label("Shadow model").select_option("time")
    page.get_by_label("Arm", exact=True).fill("a")
    click(page, "Start")
    expect(page.locator(".footer")).to_contain_text("Not started. Two arms have the same name.")
    assert questions == []
    page.get_by_label("Arm", exact=True).fill("b")
    expect(page.locator(".footer .bad")).to_have_count(0)
    click(page, "Start")
    expect(page.locator(".verdict")).to_contain_text("No difference yet")
    plan = diner.ask("GET", "/experiment")
    assert (plan["goal"]["horizon"], [arm["model"] for arm in plan["arms"].values()]) == ("30d", ["order", "time"])
    diner.recommend(user_id="u2")
    expect(page.locator("main")).to_contain_text("time gave 100.0% of the served items too, over 1 request")
    page.get_by_label("Give all users to").select_option("b")
    click(page, "End the test")
    expect(page.locator(".verdict")).to_contain_text("The test has ended. Its result is not final")
    expect(page.get_by_role("link", name="money")).to_have_text("money (all users get b)")
    page.get_by_role("link", name="default").click()
    expect(page.get_by_role("heading", name="default")).to_be_visible()
    expect(page.locator("main input")).to_have_count(0)


def test_models_are_added_swapped_and_rolled_back_while_the_playground_follows(page, diner):
    playground, answers = page.context.new_page(), [False, True, True, True, True]
    page.on("dialog", lambda dialog: dialog.accept() if answers.pop(0) else dialog.dismiss())
    playground.goto(f"{diner.url}/#playground?user=u1")
    page.goto(f"{diner.url}/#models")
    page.get_by_label("New model's name").fill("constructor")
    page.get_by_label("Its bundle").select_option("meals")
    click(page, "Add model")
    expect(list_of(playground, "constructor")).to_have_count(len(MEALS))
    model = card(page, "constructor")
    expect(model).to_contain_text("Serving meals:")
    page.locator("dd").first.select_text()
    selected = page.evaluate("String(getSelection())")
    diner.ask("PUT", "/models/constructor", {"bundle": "meals-by-order"})
    expect(model).to_contain_text("Serving meals-by-order")
    assert page.evaluate("String(getSelection())") == selected != ""

    model.get_by_label("Bundle for").select_option("shop")
    for _ in range(2):
        assert diner.ask("GET", "/models")["models"]["constructor"]["wanted"]["bundle"] == "meals-by-order"
        model.get_by_role("button", name="Swap").click()
    expect(list_of(playground, "constructor")).to_have_count(10)
    expect(model).to_contain_text("Serving shop")
    model.get_by_role("button", name="Roll back to meals-by-order").click()
    expect(model).to_contain_text("Serving meals-by-order")
    model.get_by_label("Bundle for").select_option("cut")
    model.get_by_role("button", name="Swap").click()
    expect(model.get_by_role("alert")).to_contain_text("does not match its checksum")
    click(model, "Remove model")
    expect(model).to_have_count(0)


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
                expect(page.get_by_role("alert").last).to_contain_text(said)
            page.get_by_role("link", name="Models").click()
            expect(page.locator("main")).to_contain_text("Serving meals")
            expect(page.get_by_label("This needs a key")).to_have_count(0)
            click(page, "Forget key")
            use("admin")

            page.goto(f"{server.url}/#playground?user=u")
            expect(page.locator(".because").first).to_be_visible()
            redis.kill()
            expect(page.locator("#trouble")).to_contain_text("The store does not answer")
            expect(page.locator("#lists")).to_contain_text("Degraded")
            health = page.context.new_page()
            health.goto(f"{server.url}/#health")
            health.get_by_label("This needs a key").fill("caller")
            click(health, "Use it")
            expect(card(health, "Retraining")).to_have_text("RetrainingUnknown, because the store does not answer.")
            health.close()
            redis.start()
            expect(page.locator("#lists .because").first).to_be_visible()
            expect(page.locator("#trouble")).not_to_contain_text("does not answer")
            expect(history).to_have_count(2)

            redis.call("FLUSHALL")
            expect(page.locator("#trouble")).to_contain_text("The store lost writes")

            page.evaluate("window.patience = 0.2")
            server.signal(signal.SIGSTOP)
            page.locator("#minute").fill("15")
            expect(page.locator("#lists")).to_contain_text("Timeout")
        show(page, "another")
        expect(page.locator("#trouble")).to_contain_text("does not answer")
        expect(page.locator("main li")).to_have_count(0)
