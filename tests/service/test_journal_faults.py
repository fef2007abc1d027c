"""Servers with a journal, while Redis, a worker, the disk or the object storage fails."""

import os
import resource
from contextlib import suppress

import duckdb
import pytest

from nownext.client import Client
from support.cli import nownext, refusal
from support.journals import all_text, in_files
from support.losses import run_losses
from support.processes import Redis, Server, eventually

pytestmark = pytest.mark.slow


def items_of(server, user_id):
    reply = server.http.get("/history", params={"user_id": user_id})
    return [event["item_id"] for event in reply.json()["events"]] if reply.is_success else None


def test_redis_gets_back_what_a_kill_or_a_flush_took(tmp_path, shop):
    with Redis(tmp_path) as redis, Server(tmp_path, "--model", f"a={shop.bundle}", "--store", redis.url) as server:

        def is_whole():
            return [items_of(server, user) for user in ("user", "visitor", "erased")] == [["i1", "i2", "i3"], [], []]

        server.wait_for_journal()
        server.post("visitor", ("i1",))
        server.post("erased", ("i9",))
        server.post("user", ("i2",))
        redis.call("SAVE")  # What follows is lost, though no heartbeat need be.
        server.ask("POST", "/users/merge", {"from_user_id": "visitor", "into_user_id": "user"})
        server.post("visitor", ("i3",))
        server.ask("DELETE", "/history?user_id=erased")
        redis.kill()
        redis.start()
        eventually(is_whole)

        redis.call("FLUSHALL")
        eventually(is_whole)

        server.kill()  # No one sees this loss.
        redis.kill()
        redis.start()
        server.start()
        eventually(is_whole)
        server.wait_for_journal()
        assert server.post("erased", ("i9", 5))["rejected"][0]["code"] == "erased"
        server.post("visitor", ("i4",))
        assert items_of(server, "user")[-1] == "i4"
        server.stop()
    assert in_files(tmp_path / "nownext-journal", "events", "item_id") == [("i1",), ("i2",), ("i3",), ("i4",)]


def test_random_losses_leave_just_what_was_acknowledged(tmp_path, shop):
    findings = run_losses(tmp_path, shop.bundle, count=10, batch=5, seed=0)
    assert findings.problems == []
    assert findings.counts["events"] > 0


def test_a_users_data_is_whole_and_their_erasure_reaches_a_replica_with_its_own_journal(tmp_path, shop, empty_redis):
    flags = "--model", f"a={shop.bundle}", "--store", empty_redis.url
    with Server(tmp_path, *flags, "--journal", "one") as first, Server(tmp_path, *flags, "--journal", "two") as second:
        second.wait_for_journal()
        listed = second.recommend(user_id="Ada-visitor")
        event = {"user_id": "Ada-visitor", "item_id": "i1", "event_id": "Ada's", "request_id": listed["request_id"]}
        for _ in range(2):  # The second try gets another time.
            second.ask("POST", "/events", {"events": [event]})
        second.ask("POST", "/users/merge", {"from_user_id": "Ada-visitor", "into_user_id": "Ada"})
        second.post("other", ("i2",))
        with Client(second.url, timeout=30) as client:
            data = client.user_data("Ada")
            assert (data.visitors, len(data.history), len(data.experiments)) == (["Ada-visitor"], 1, 1)
            assert [(one.user_id, one.request_id) for one in data.events] == [("Ada-visitor", listed["request_id"])]
            assert [one.item_ids for one in data.lists] == [[item["item_id"] for item in listed["items"]]]
            assert client.placements().placements[0].clicked_lists == 1

            first.ask("DELETE", "/history?user_id=Ada")
            data = client.user_data("Ada")
            assert (data.events, data.lists, client.placements().placements, client.quality().days) == ([],) * 4
        eventually(lambda: in_files_safely(tmp_path / "two") == [("other",)])
        second.stop()
    assert "Ada" not in all_text(tmp_path / "two")


def in_files_safely(root):
    """A server may replace a file while it is read."""
    with suppress(duckdb.Error):
        return in_files(root, "events", "user_id")
    return None


def test_a_full_disk_refuses_events_by_name_and_lists_go_on(tmp_path, shop, empty_redis):
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--store", empty_redis.url) as server:
        server.wait_for_journal()
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10, usual[1]))
        for item in ("i1", "i2"):
            refused = server.http.post("/events", json={"events": [{"user_id": "u", "item_id": item, "timestamp": 1}]})
            assert (refused.status_code, refused.json()["code"]) == (503, "journal_full")
        assert server.top(user_id="u")
        assert [server.ask("GET", "/readyz")[name] for name in ("journal", "journal_problem")] == [
            "unavailable",
            "full",
        ]
        assert (server.metric("journal_up"), server.metric("journal_lost_lists_total")) == (0, 1)

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        server.wait_for_journal()
        server.post("u", ("i3",))
        assert items_of(server, "u") == ["i1", "i3"]
        server.stop()
    assert in_files(tmp_path / "nownext-journal", "events", "item_id") == [("i1",), ("i3",)]


def test_a_folder_that_hangs_stops_no_list_and_loses_no_event(tmp_path, shop, empty_redis):
    root = tmp_path / "nownext-journal"
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--store", empty_redis.url) as server:

        def problem():
            return server.ask("GET", "/readyz").get("journal_problem")

        server.wait_for_journal()
        server.post("u", ("i1",))
        # After a failed write, a worker tries the folder with this file. Opening a FIFO waits for a reader.
        (probe,) = [spool / "probe" for spool in root.glob("*/.spool")]
        os.mkfifo(probe)
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10, usual[1]))
        assert server.top(user_id="u")
        eventually(lambda: server.metric("journal_lost_lists_total"))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)

        refusals = [server.http.post("/events", json={"events": [{"user_id": "u", "item_id": "i2"}]})]
        assert problem() == "stalled"
        refusals += [server.http.delete("/history?user_id=gone"), server.http.get("/placements")]
        assert {(reply.status_code, reply.json()["code"]) for reply in refusals} == {(503, "journal_unavailable")}
        assert server.top(user_id="u")
        assert server.ask("POST", "/similar", {"item_id": "i1"})["items"]
        assert (server.metric("journal_up"), server.metric("journal_lost_lists_total")) == (0, 3)

        probe.read_bytes()
        server.wait_for_journal()
        server.post("u", ("i3",))
        server.stop()
    assert in_files(root, "events", "item_id") == [("i1",), ("i3",)]
    assert len(in_files(root, "erasures", "user_hash")) == 1


def test_a_journal_that_cannot_be_made_stops_the_start(tmp_path, shop):
    (tmp_path / "file").touch()
    assert "--no-journal" in refusal("serve", "--model", f"a={shop.bundle}", "--journal", tmp_path / "file" / "journal")


def test_replicas_share_a_journal_in_object_storage_and_outlast_its_outage(tmp_path, shop, empty_redis, minio):
    flags = "--model", f"a={shop.bundle}", "--store", empty_redis.url, "--journal", "s3://shop/journal"
    with (
        Server(tmp_path, *flags, "--journal-spool", "one") as first,
        Server(tmp_path, *flags, "--journal-spool", "two", "--workers", 2) as second,
    ):
        for number, server in enumerate((first, second)):
            server.wait_for_journal()
            server.post("u", (server.top(user_id="u")[0], None, "purchase", 10 + number))
        second.post("erased", ("i1",))
        first.ask("DELETE", "/history?user_id=erased")
        empty_redis.call("FLUSHALL")
        eventually(lambda: len(items_of(first, "u") or ()) == 2)
        second.stop()

        minio.kill()
        eventually(lambda: first.ask("GET", "/readyz").get("journal_problem") == "unreachable")
        assert first.top(user_id="u")
        first.post("u", ("during the outage",))
        first.kill()
        minio.start()
        first.start()
        first.wait_for_journal()
        first.stop()

    (placement,) = nownext("placements", "--journal", "s3://shop/journal", "--json").json()["placements"]
    assert (placement["lists"], placement["revenue"]) == (3, 21)
    restored = nownext("restore", "--journal", "s3://shop/journal", "--store", f"sqlite:///{tmp_path}/new.db")
    assert "3 events, 0 merges, 1 erasure" in restored.out
    assert nownext("inspect", "s3://shop/journal", "--json").json()["events"] == 3
