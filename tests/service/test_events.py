import asyncio
import signal

import pytest

from nownext_core.api.fields import MAX_LIST_LENGTH
from nownext_core.data.times import now, parse_time
from nownext_service import limits
from nownext_service.store import open_store
from nownext_service.store.merges import OpenMerge
from support.cli import nownext, refusal
from support.logs import DAY, START, shop_rows, write_csv
from support.processes import Redis, Server, eventually, free_port


def test_one_instant_in_any_form_is_one_event(server):
    forms = [1700000000, 1700000000000, "2023-11-14T23:13:20+01:00", "1700000000", 1700000000.0]
    assert server.post("forms", *(("a", form) for form in forms)) == {"accepted": 1, "duplicates": 4, "rejected": []}
    assert server.history("forms") == [{"item_id": "a", "timestamp": "2023-11-14T22:13:20Z", "type": "interaction"}]


def test_a_number_that_reads_as_a_date_is_refused(server):
    assert "could be a date" in server.post("compact", ("a", 20260302))["rejected"][0]["detail"]
    refused = server.http.post("/recommend", json={"user_id": "u1", "at": "20260302"})
    assert (refused.status_code, "could be a date" in refused.json()["detail"]) == (422, True)


def test_events_order_by_time_then_arrival_and_default_to_now(server):
    before = now()
    server.post(12345, ("now",), ("z", 300), ("B", 200), ("A", 200), ("x", 100), ("C", 200))
    events = server.history("12345")
    assert [event["item_id"] for event in events] == ["x", "B", "A", "C", "z", "now"]
    assert before <= parse_time(events[-1]["timestamp"]) <= now()


def test_single_events_are_rejected_alone_and_erasure_outlasts_a_load(tmp_path, shop):
    next_year = ("u", "e", now() // 1000 + 365 * DAY)
    log = write_csv(tmp_path / "log.csv", [*(("u", item, START + n) for n, item in enumerate("abcd")), next_year])
    store = ("--store", f"sqlite:///{tmp_path}/store.db")
    loaded = nownext("load", log, *store, "--history-cap", 3).out
    assert "Cut 1 events" in loaded
    assert "Skipped 1 event dated in the future" in loaded
    with Server(tmp_path, "--model", f"a={shop.bundle}", *store) as server:
        reply = server.post("u", ("late", now() + 400_000), ("fine", START + 9), ("old", START - 9), ("d", START + 3))
        rejected = [{"index": 0, "code": "in_future"}, {"index": 2, "code": "too_old"}]
        assert reply == {"accepted": 1, "duplicates": 1, "rejected": rejected}

        server.ask("DELETE", "/history", params={"user_id": "u"})
        assert "Left out 4 events" in nownext("load", log, *store).out
        assert server.post("u", ("fine", START + 9))["rejected"] == [{"index": 0, "code": "erased"}]
        assert server.history("u") == []
        assert server.post("u", ("back",))["accepted"] == 1


def test_a_second_load_changes_nothing(shop_log, loaded_redis, server):
    before = server.history("u3")
    assert "Loaded 0 events" in nownext("load", shop_log, "--store", loaded_redis.url).out
    assert server.history("u3") == before != []


def test_a_bad_event_rejects_only_itself(server):
    good = {"user_id": "alone", "item_id": "a"}
    bad = [
        ({**good, "timestamp": "SECRET"}, "invalid_event", "timestamp"),
        ({"user_id": "alone"}, "invalid_event", "item_id"),
        ({"user_id": "alone", "itemid": "SECRET"}, "unknown_field", "itemid"),
        ({**good, "item_id": "undefined"}, "placeholder_id", "item_id"),
        ({**good, "user_id": " NULL"}, "placeholder_id", "user_id"),
        ("SECRET", "invalid_event", None),
        (None, "invalid_event", None),
    ]
    reply = server.ask("POST", "/events", {"events": [*(event for event, *_ in bad), good]})
    found = [(one["index"], one["code"], one.get("field")) for one in reply["rejected"]]
    assert found == [(index, code, field) for index, (_, code, field) in enumerate(bad)]
    assert all(one.get("field", "event") in one["detail"] for one in reply["rejected"])
    assert "SECRET" not in str(reply)
    assert (reply["accepted"], len(server.history("alone")), server.history(" NULL")) == (1, 1, [])
    assert server.http.post("/events", json={"events": good}).status_code == 422


def test_two_lines_of_one_order_are_both_kept(server):
    for user_id, time in (("lines now", None), ("lines then", START)):
        order = [("i1", time, "purchase", 30), ("i1", time, "purchase", 45)]
        assert [server.post(user_id, *order)["accepted"] for _ in range(2)] == [2, 0]
        assert [event["value"] for event in server.history(user_id)] == [30, 45]


def test_a_placeholder_is_no_event_id(server):
    events = [{"user_id": "no key", "item_id": item_id, "event_id": "undefined"} for item_id in "ab"]
    assert server.ask("POST", "/events", {"events": events})["accepted"] == 2


@pytest.mark.slow
def test_a_purchase_that_is_sent_again_after_a_503_is_stored_once(tmp_path, shop):
    with Redis(tmp_path) as redis:
        flags = "--model", f"a={shop.bundle}", "--store", redis.url
        with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
            purchase = {"user_id": "u", "item_id": "i1", "type": "purchase"}
            # Any worker knows the first two again. Only the worker that failed knows the third.
            for event, retried_at in (
                ({**purchase, "value": 30}, second),
                ({**purchase, "item_id": "i2", "event_id": "order 7"}, second),
                ({**purchase, "item_id": "i3"}, first),
            ):
                eventually(lambda: first.http.get("/history?user_id=u").is_success)
                before = len(first.history("u"))
                redis.signal(signal.SIGSTOP)
                try:
                    assert first.http.post("/events", json={"events": [event]}).status_code == 503
                finally:
                    redis.signal(signal.SIGCONT)

                def send_again(server=retried_at, event=event):
                    return server.http.post("/events", json={"events": [event]}).is_success

                eventually(send_again)
                assert len(retried_at.history("u")) == before + 1


@pytest.mark.slow
def test_a_type_that_no_model_reads_shows_in_the_reply_and_the_metrics(tmp_path, train_once, smallest):
    rows = [(*row, "purchase" if number % 3 else "view") for number, row in enumerate(shop_rows(60))]
    log = write_csv(tmp_path / "log.csv", rows, ("user_id", "item_id", "timestamp", "type"))
    model = train_once(log, "views-and-purchases", *smallest, "--epochs", 1, "--no-trends", "--no-habits")
    with Server(tmp_path, "--model", f"a={model.bundle}") as server:
        assert "warnings" not in server.post("u", ("i1", START, "Purchase"))
        reply = server.post("u", ("i1", START, "purchse"), ("i2", START, "purchse"))
        assert (reply["accepted"], len(reply["warnings"]), "'purchse'" in reply["warnings"][0]) == (2, 1, True)
        assert len(server.post("u", *(("i1", START, f"t{number}") for number in range(100)))["warnings"]) == 11
        assert server.metric("unread_events_total", type="purchse") == 2
        assert server.metric("unread_events_total", type="other") == 81


def test_a_purchase_just_after_the_login_reaches_the_user(server, loaded_redis, tmp_path):
    def merge(visitor, user):
        return server.http.post("/users/merge", json={"from_user_id": visitor, "into_user_id": user})

    server.post("cookie", ("i1", START + 5))
    assert merge("cookie", "member").json() == {"moved": 1}
    assert server.post("cookie", ("i2", START + 2, "purchase", 30))["accepted"] == 1
    log = write_csv(tmp_path / "log.csv", [("cookie", "i1", START + 5), ("cookie", "i3", START + 6)])
    assert "Loaded 1 events" in nownext("load", log, "--store", loaded_redis.url).out
    assert [event["item_id"] for event in server.history("member")] == ["i2", "i1", "i3"]
    # Whoever uses the device next must not see the member's history, or a list that is made from it.
    assert (server.history("cookie"), server.recommend(user_id="cookie")["source"]) == ([], "popular")

    for pair, field in ((("undefined", "member"), "from_user_id"), (("member", "null"), "into_user_id")):
        refused = merge(*pair)
        assert (refused.status_code, refused.json()["code"], refused.json()["field"]) == (422, "placeholder_id", field)


def test_a_worker_finishes_a_merge_that_was_cut_short(server, loaded_redis):
    async def begin():
        async with open_store(loaded_redis.url) as store:
            await store.merges.open(OpenMerge("cut visitor", "cut user", now() - 60_000))

    server.post("cut visitor", ("i1", START))
    asyncio.run(begin())
    eventually(lambda: server.history("cut visitor") == [])
    assert len(server.history("cut user")) == 1


@pytest.mark.parametrize(
    ("body", "status", "code", "field"),
    [
        ("{}", 422, "invalid_request", None),
        ('{"user_id": "SECRET", "k": 0}', 422, "invalid_request", "k"),
        ('{"user_id": "SECRET", "k": 1001}', 422, "invalid_request", "k"),
        ('{"user_id": "SECRET", "k": NaN}', 422, "invalid_request", "k"),
        ('{"user_id": "SECRET", "k": true}', 422, "invalid_request", "k"),
        ('{"user_id": "SECRET\\ud800"}', 422, "invalid_request", "user_id"),
        ('{"user_id": 1.5}', 422, "invalid_request", "user_id"),
        ('{"user_id": "u", "at": "2026-03-01T08:00:00"}', 422, "invalid_request", "at"),
        ('{"user_id": "u", "at": -5}', 422, "invalid_request", "at"),
        ('{"user_id": "u", "at": 1e999}', 422, "invalid_request", "at"),
        ('{"user_id": "u", "history": [{"item_id": "SECRET"}]}', 422, "invalid_request", "history.0.timestamp"),
        ('{"user_id": "u", "exclud": ["SECRET"]}', 422, "unknown_field", "exclud"),
        ('{"user_id": "u", "model": "SECRET"}', 404, "unknown_model", "model"),
        ('{"user_id": "SECRET"', 422, "invalid_json", None),
        ('["SECRET"]', 422, "invalid_json", None),
        (b"\xff\xfeSECRET\xff", 422, "invalid_json", None),
        ("", 422, "invalid_json", None),
        pytest.param("[" * 100_000, 422, "invalid_json", None, id="deep"),
        pytest.param(f'{{"exclude": {[1] * (MAX_LIST_LENGTH + 1)}}}', 422, "invalid_request", "exclude", id="long"),
        pytest.param(" " * (limits.BODY_BYTES + 1), 413, "body_too_large", None, id="large"),
        pytest.param([b" " * 2**20] * 5, 413, "body_too_large", None, id="large in chunks"),
    ],
)
def test_a_malformed_request_gets_the_contracts_error(server, body, status, code, field):
    reply = server.http.post("/recommend", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["code"], reply.json().get("field")) == (status, code, field)
    assert reply.json()["detail"]
    assert "SECRET" not in reply.text + server.log()


def test_other_mistakes_have_the_same_shape(server):
    assert server.http.get("/nowhere").json() == {"detail": "Not Found", "code": "not_found"}
    assert server.http.get("/recommend").json()["code"] == "method_not_allowed"
    assert server.http.get("/history").json()["field"] == "user_id"
    assert "Content-Type" in server.http.post("/recommend", content='{"user_id": "u"}').json()["detail"]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        (b'{"user_id": u}', "The body is not valid JSON, from character 13 on."),
        ('{"user_id": "é"}'.encode("latin-1"), "The body is not UTF-8, or is nested too deeply."),
        (f'{{"exclude": {[1] * 10_001}}}', "exclude must have at most 10,000 entries."),
        (
            '{"user_id": "u", "fields": ["hue"]}',
            "In fields: there is no attribute 'hue'. GET /attributes lists the names.",
        ),
    ],
    ids=["syntax", "charset", "limit", "attribute"],
)
def test_a_refusal_names_its_cause(server, body, detail):
    reply = server.http.post("/recommend", content=body, headers={"content-type": "application/json"})
    assert reply.json()["detail"] == detail


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres://me:SECRET@localhost", "must be sqlite:///PATH"),
        ("redis://:SECRET@127.0.0.1:port", "must look like"),
        ("redis://:SECRET@127.0.0.1:1/cache", "must look like"),
        ("redis+sentinel://:SECRET@127.0.0.1", "MASTER"),
        ("redis+sentinel://:SECRET@127.0.0.1:{port}/main?sentinel_pasword=SECRET", "'sentinel_password'"),
        ("redis+sentinel://:SECRET@127.0.0.1:{port}/main?db=2", "unknown option, 'db'"),
        ("redis://:SECRET@127.0.0.1:{port}", "did not answer"),
        ("redis+cluster://:SECRET@127.0.0.1:{port}", "did not answer"),
        ("sqlite:///no/such/folder.db", "folder is missing"),
    ],
)
def test_a_store_that_cannot_be_opened_is_explained_without_its_password(shop_log, url, cause):
    message = refusal("load", shop_log, "--store", url.format(port=free_port()))
    assert cause in message
    assert "SECRET" not in message
