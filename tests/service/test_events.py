import pytest

from nownext_core.data.times import now, parse_time
from nownext_core.recommend.fields import MAX_LIST_LENGTH
from nownext_service import limits
from support.cli import nownext, refusal
from support.logs import DAY, START, write_csv
from support.processes import Server, free_port


def test_one_instant_in_any_form_is_one_event(server):
    forms = [1700000000, 1700000000000, "2023-11-14T23:13:20+01:00", "1700000000", 1700000000.0]
    assert server.post("forms", *(("a", form) for form in forms)) == {"accepted": 1, "duplicates": 4, "rejected": []}
    assert server.history("forms") == [{"item_id": "a", "timestamp": "2023-11-14T22:13:20Z", "type": "interaction"}]


def test_a_number_that_reads_as_a_date_is_refused(server):
    event = {"user_id": "compact", "item_id": "a", "timestamp": 20260302}
    for path, body in (("/events", {"events": [event]}), ("/recommend", {"user_id": "u1", "at": "20260302"})):
        refused = server.http.post(path, json=body)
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


def test_a_malformed_body_is_refused_whole(server):
    events = [{"user_id": "whole", "item_id": "a"}, {"user_id": "whole", "item_id": "b", "timestamp": "SECRET"}]
    reply = server.http.post("/events", json={"events": events})
    assert (reply.status_code, reply.json()["field"]) == (422, "events.1.timestamp")
    assert server.history("whole") == []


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
    ("url", "cause"),
    [
        ("postgres://me:SECRET@localhost", "must be sqlite:///PATH"),
        ("redis://:SECRET@127.0.0.1:port", "must look like"),
        ("redis://:SECRET@127.0.0.1:1/cache", "must look like"),
        ("redis+sentinel://:SECRET@127.0.0.1", "MASTER"),
        ("redis://:SECRET@127.0.0.1:{port}", "did not answer"),
        ("redis+cluster://:SECRET@127.0.0.1:{port}", "did not answer"),
        ("sqlite:///no/such/folder.db", "folder is missing"),
    ],
)
def test_a_store_that_cannot_be_opened_is_explained_without_its_password(shop_log, url, cause):
    message = refusal("load", shop_log, "--store", url.format(port=free_port()))
    assert cause in message
    assert "SECRET" not in message
