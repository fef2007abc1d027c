"""An event's value, time zone and id, through every way in and out."""

import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import pytest

from nownext import Recommender
from nownext.client import Client
from support.cli import nownext
from support.logs import START, write_csv
from support.processes import Server

LOADED = [
    {"item_id": "i1", "timestamp": "2024-01-01T00:00:00Z", "type": "buy", "value": 12.5, "timezone": "Europe/Berlin"},
    {"item_id": "i2", "timestamp": "2024-01-01T00:00:01Z", "type": "refund", "value": -0.1},
    {"item_id": "i3", "timestamp": "2024-01-01T00:00:02Z", "type": "view", "timezone": "+05:30"},
    {"item_id": "i4", "timestamp": "2024-01-01T00:00:03Z", "type": "view"},
]
POSTED = {"item_id": "i5", "timestamp": "2024-01-01T00:00:04Z", "type": "buy", "value": 0.0, "timezone": "Asia/Tokyo"}
POSTED["event_id"] = "order 7, line 1"


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_they_go_through_load_the_client_history_and_dump(tmp_path, shop, empty_redis, kind):
    store = empty_redis.url if kind == "redis" else f"sqlite:///{tmp_path}/store.db"
    rows = [("i1", 0, "buy", "12.50", "Europe/Berlin"), ("i2", 1, "refund", "-.1", ""), ("i3", 2, "view", "", 330)]
    rows = [("u", item, START + time, *rest) for item, time, *rest in (*rows, ("i4", 3, "view", "", ""))]
    log = write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type", "paid", "zone"))
    nownext("load", log, "--store", store, "--value-col", "paid", "--timezone-col", "zone")
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--store", store) as server, Client(server.url) as client:
        assert (
            client.add_events(
                [{**POSTED, "user_id": "u", "value": Decimal("0.00"), "timezone": ZoneInfo("Asia/Tokyo")}]
            ).accepted
            == 1
        )
        again = [{**event, "user_id": "u", "timezone": "UTC"} for event in (*LOADED, POSTED)]
        assert client.add_events(again).duplicates == 5
        assert server.history("u") == [*LOADED, POSTED]
        assert [event.value for event in client.history("u").events] == [12.5, -0.1, None, None, 0]
        bare = [{"item_id": event["item_id"], "timestamp": event["timestamp"]} for event in (*LOADED, POSTED)]
        ways = ({"user_id": "u"}, {"history": server.history("u")}, {"history": bare})
        first, second, third = (server.recommend(**way, at=START + 9)["items"] for way in ways)
        assert first == second == third

    expected = [{"user_id": "u", **event} for event in (*LOADED, POSTED)]
    for name in ("events.jsonl", "events.parquet"):
        copy = f"sqlite:///{tmp_path}/{name}.db"
        nownext("dump", "--store", store, "--out", tmp_path / name)
        nownext("load", tmp_path / name, "--store", copy)
        nownext("dump", "--store", copy, "--out", tmp_path / "again.jsonl")
        assert list(map(json.loads, (tmp_path / "again.jsonl").read_text().splitlines())) == expected
    assert duckdb.sql(f"SELECT sum(value) FROM '{tmp_path}/events.parquet'").fetchall() == [(12.4,)]


def post(server, *events):
    """Post events that are given as JSON text."""
    body = f'{{"events": [{", ".join(events)}]}}'
    return server.ask("POST", "/events", content=body, headers={"content-type": "application/json"})


@pytest.mark.parametrize(
    ("field", "text"),
    [
        *(("value", text) for text in ("NaN", "Infinity", "1e999", "1" + "0" * 400, '"12"', "true")),
        *(("event_id", text) for text in ('""', "1.5", f'"{"x" * 257}"', r'"\ud800"')),
    ],
)
def test_a_wrong_one_rejects_its_event_by_name(server, field, text):
    (rejection,) = post(server, f'{{"user_id": "wrong", "item_id": "a", "{field}": {text}}}')["rejected"]
    assert (rejection["code"], rejection["field"], server.history("wrong")) == ("invalid_event", field, [])
    assert rejection["detail"].startswith(field)


def test_an_unknown_time_zone_costs_only_the_zone(server):
    zones = ['"UTC"', '"Etc/Unknown"', '"../UTC"', '"localtime"', '"+15:00"', '"+5"', "330", '""']
    reply = post(server, *(f'{{"user_id": "zones", "item_id": {n}, "timezone": {z}}}' for n, z in enumerate(zones)))
    assert (reply["accepted"], reply["rejected"]) == (len(zones), [])
    assert reply["warnings"][0].startswith("events.1.timezone was ignored, and so were 6 more")
    assert [event.get("timezone") for event in server.history("zones")] == ["UTC"] + [None] * 7


@pytest.mark.parametrize("zone", ["Etc/Unknown", ""])
def test_a_list_is_given_despite_an_unknown_time_zone(server, shop, zone):
    event = {"item_id": "i1", "timestamp": START}
    plain = server.recommend(history=[event], at=START + 9)
    for field, asked in (
        ("timezone", {"history": [event], "timezone": zone}),
        ("history.0.timezone", {"history": [{**event, "timezone": zone}]}),
    ):
        reply = server.recommend(**asked, at=START + 9)
        assert reply["items"] == plain["items"]
        assert reply["warnings"][0].startswith(f"{field} was ignored")
        assert Recommender(shop.bundle).recommend(**asked, at=START + 9).warnings == reply["warnings"]
