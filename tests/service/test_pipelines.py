"""Events from Segment, RudderStack, Kafka and Vector."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rudderstack.analytics.client import Client as RudderStack
from segment.analytics.client import Client as Segment

from nownext_core.api.histories import EventsRequest
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_service import limits
from nownext_service.segment import events_of, merge_of
from support.pages import KEYS
from support.processes import Server

WHEN = datetime(2024, 3, 1, 8, tzinfo=UTC)
LINES = [
    {"product_id": "i1", "sku": "other", "price": 19.99, "quantity": 3},
    {"sku": "i2", "price": "5.50"},
    {"sku": "i2", "price": "5.50"},
]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, shop):
    with Server(tmp_path_factory.mktemp("pipelines"), "--model", f"shop={shop.bundle}", env=KEYS) as server:
        server.http.headers["authorization"] = "Bearer caller"
        yield server


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def stored(server, user_id):
    return [(event["type"], event["item_id"], event.get("value")) for event in server.history(user_id)]


def track(user_id, name, minute=0, **properties):
    time = (WHEN + timedelta(minutes=minute)).isoformat()
    return {"type": "track", "userId": user_id, "event": name, "timestamp": time, "properties": properties}


@pytest.mark.parametrize(("sdk", "is_gzipped"), [(Segment, False), (Segment, True), (RudderStack, True)])
@pytest.mark.slow
def test_the_sdks_send_a_visit_a_login_and_an_order_and_a_repeat_doubles_nothing(keyed, sdk, is_gzipped):
    user_id = f"{sdk.__module__}-{is_gzipped}"
    visitor = {"anonymous_id": f"visitor-{user_id}"}
    ignored = keyed.metric("segment_calls_total", outcome="ignored")
    errors = []
    for _ in range(2):
        client = sdk("caller", host=f"{keyed.url}/segment", gzip=is_gzipped, on_error=lambda *args: errors.append(args))
        client.page(name="Home", **visitor)
        client.track(event="Product List Viewed", properties={"products": LINES}, **visitor)
        seen = {"properties": {"product_id": "i1", "price": 19.99}, "context": {"timezone": "Europe/Berlin"}}
        client.track(event="Product Viewed", timestamp=WHEN, message_id="view", **seen, **visitor)
        client.identify(user_id, **visitor)
        client.track(user_id, "Order Completed", {"total": 99, "products": LINES}, message_id="order")
        client.track(user_id, "Order Refunded", {"products": LINES[1:2]}, message_id="refund")
        client.track(user_id, "Signed Up")
        client.group(user_id, "a-firm")
        client.shutdown()
    assert errors == []
    assert stored(keyed, user_id) == [
        ("Product Viewed", "i1", None),
        ("Order Completed", "i1", pytest.approx(59.97)),
        ("Order Completed", "i2", 5.5),
        ("Order Completed", "i2", 5.5),
        ("Order Refunded", "i2", -5.5),
    ]
    first = keyed.history(user_id)[0]
    assert (first["timestamp"], first["timezone"], first["event_id"]) == (
        "2024-03-01T08:00:00Z",
        "Europe/Berlin",
        "view",
    )
    assert keyed.metric("segment_calls_total", outcome="ignored") - ignored == 8


@pytest.mark.parametrize("sdk", [Segment, RudderStack])
def test_the_sdks_tell_of_a_wrong_key(keyed, sdk):
    with pytest.raises(Exception, match="Send a valid key, as the write key"):
        sdk("wrong", host=f"{keyed.url}/segment", sync_mode=True).track("u", "Product Viewed", {"product_id": "i1"})


def test_the_key_may_be_in_the_body_alone(keyed):
    def status(key, **more):
        request = keyed.http.build_request("POST", "/segment/v1/batch", json={"batch": [], "writeKey": key, **more})
        del request.headers["authorization"]
        return keyed.http.send(request).status_code

    assert [status(key) for key in ("caller", "public", "", None, 7)] == [200, 401, 401, 401, 401]
    assert status("caller", padding="x" * limits.KEY_IN_BODY_BYTES) == 413
    assert keyed.http.get("/history?user_id=u", auth=("caller", "")).status_code == 401


def test_single_calls_and_the_webhook(keyed):
    view = {"anonymousId": "hooked", "userId": None, "event": "Product Viewed", "properties": {"product_id": 7}}
    assert keyed.ask("POST", "/segment/v1/track", {**view, "timestamp": WHEN.isoformat()})["accepted"] == 1
    assert keyed.ask("POST", "/segment/v1/identify", {"anonymousId": "hooked", "userId": "hook"})["merged"] == 1
    assert keyed.ask("POST", "/segment/v1/screen", view)["ignored"] == 1
    added = track("hook", "Product Added", 1, product_id="i1", price=3)
    assert keyed.ask("POST", "/segment/v1/webhook", added)["accepted"] == 1
    order = track("hook", "Order Completed", 2, order_id="7", products=LINES[1:])
    alias = {"type": "alias", "previousId": "hook", "userId": "renamed"}
    reply = keyed.ask("POST", "/segment/v1/webhook", [added, order, alias])
    assert (reply["duplicates"], reply["accepted"], reply["merged"]) == (1, 2, 1)
    assert [item_id for _, item_id, _ in stored(keyed, "renamed")] == ["7", "i1", "i2", "i2"]


def test_a_bad_call_is_rejected_alone(keyed):
    batch = [
        track("mixed", "Order Completed", products=[{"sku": "i1", "price": "1,50"}, {"sku": "i2", "price": 2}]),
        {"type": "identify", "anonymousId": "mixed-visitor", "userId": "mixed"},
        {"type": "identify", "anonymousId": "another", "userId": "mixed-visitor"},
        {"type": "identify", "anonymousId": ["a"], "userId": "mixed"},
        {"type": "identify", "anonymousId": "undefined", "userId": "mixed"},
        track(None, "Product Viewed", product_id="i1"),
        "text",
    ]
    reply = keyed.ask("POST", "/segment/v1/batch", {"batch": batch})
    rejected = [(own["index"], own["field"]) for own in reply["rejected"]]
    assert rejected == [(0, "value"), (2, "into_user_id"), (3, "from_user_id"), (5, "user_id")]
    assert (reply["ignored"], stored(keyed, "mixed")) == (2, [("Order Completed", "i2", 2)])
    for body in ({}, {"batch": [{}] * 10_001}, [track("u", "Cart Viewed", products=[{"sku": "a"}] * 10_001)]):
        assert keyed.http.post("/segment/v1/batch", json=body).status_code == 422


@pytest.mark.parametrize("item_col", ["properties.product_id", "properties.products.product_id"])
def test_the_types_are_those_that_the_reader_gives_for_an_export(keyed, tmp_path, item_col):
    names = ["Product Viewed", "product_clicked", "Product Removed", "Order Completed", "Order Refunded", "Gemerkt ♥"]
    calls = []
    for number, name in enumerate(names):
        line = {"product_id": f"i{number}", "price": 2, "quantity": 1}
        calls.append(track(item_col, name, number, **({"products": [line]} if "products" in item_col else line)))
    (tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, calls)))
    log = read_log(tmp_path / "export.jsonl", LogOptions(item_col=item_col))
    keyed.ask("POST", "/segment/v1/batch", {"batch": calls})
    read = [(log.type_names[kind], log.item_ids[item]) for kind, item in zip(log.types, log.items, strict=True)]
    assert [event[:2] for event in stored(keyed, item_col)] == read
    assert len(read) == len(names)


def test_a_negative_quantity_is_a_return_as_in_a_log():
    lines = [{"sku": "i1", "price": 4, "quantity": -2}]
    found = [events_of(track("u", name, products=lines))[0] for name in ("Order Completed", "Order Refunded")]
    assert [(event["type"], event["value"]) for event in found] == [("return", -8), ("Order Refunded", -8)]


@pytest.mark.parametrize("name", ["Order Cancelled", "order_canceled"])
def test_a_cancelled_order_takes_its_revenue_off(name):
    values = [event["value"] for event in events_of(track("u", name, products=LINES))]
    assert values == pytest.approx([-59.97, -5.5, -5.5])


ANY = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just([{}]) | st.just("1e999999999")
LINE = st.dictionaries(st.sampled_from(["sku", "price", "quantity", "request_id", "order_id"]), ANY, min_size=3)


@given(st.dictionaries(st.sampled_from(["type", "event", "userId", "messageId", "context", "timestamp"]), ANY), LINE)
def test_any_call_gives_events_or_rejections(changes, line):
    for properties in (line, {"products": [line, None]}):
        call = {**track("u", "Order Completed", **properties), **changes}
        assert merge_of(call) is None
        assert len(EventsRequest.model_validate({"events": events_of(call)}).events) <= 1


def post_events(server, body, content_type="application/x-ndjson", **headers):
    return server.http.post("/events", content=body, headers={"content-type": content_type, **headers})


def test_events_come_as_lines_or_as_an_array_and_a_bad_line_rejects_only_itself(keyed):
    events = [{"user_id": "sink", "item_id": f"a\u2028{n}", "timestamp": 1_700_000_000 + n} for n in range(3)]
    first, second, third = (json.dumps(event, ensure_ascii=False).encode() for event in events)
    reply = post_events(keyed, b"%b\r\n\n{cut\n\xff\n%b\n" % (first, second)).json()
    assert (reply["accepted"], [own["index"] for own in reply["rejected"]]) == (2, [1, 2])
    assert post_events(keyed, third, "application/jsonl; charset=utf-8").json()["accepted"] == 1
    array = gzip.compress(json.dumps(events).encode())
    assert post_events(keyed, array, "application/json", **{"content-encoding": "gzip"}).json()["duplicates"] == 3
    assert [item_id for _, item_id, _ in stored(keyed, "sink")] == [event["item_id"] for event in events]


@pytest.mark.parametrize(
    ("body", "encoding", "code"),
    [
        (b"{}\n" * 10_001, "identity", "invalid_request"),
        (b"{}\n" + json.dumps(dict.fromkeys(range(1001), 0)).encode(), "identity", "unknown_field"),
        (gzip.compress(b"\n" * (limits.BODY_BYTES + 1)), "gzip", "body_too_large"),
        (gzip.compress(b"{}\n" * 99)[:-9], "gzip", "invalid_gzip"),
        (b"{}", "gzip", "invalid_gzip"),
        (b"{}", "zstd", "unknown_encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bodies_past_a_limit_and_broken_ones_are_refused(keyed, body, encoding, code):
    assert post_events(keyed, body, **{"content-encoding": encoding}).json()["code"] == code
