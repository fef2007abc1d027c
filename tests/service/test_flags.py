"""Servers of one store whose --model flags differ."""

import signal

import pytest

from nownext_service.deployment.document import Deployment, Version
from nownext_service.deployment.experiment import Swap
from nownext_service.deployment.flags import Flags
from support.processes import Server, eventually
from support.shelves import Shelf, earlier_of, status_of

pytestmark = pytest.mark.slow


@pytest.fixture
def shelf(tmp_path, shop, groceries, semantic):
    return Shelf(tmp_path, first=shop.bundle, retrained=groceries.bundle, changed=semantic.bundle)


def stop(server):
    server.signal(signal.SIGTERM)
    server.process.wait(60)


def test_a_second_server_leaves_the_running_test_alone(tmp_path, shelf, empty_redis):
    flags = *shelf.flags("first", empty_redis.url), "--model", f"b={shelf.folder / 'first'}"
    with Server(tmp_path, *flags) as server:
        shelf.swap(server, "retrained")

        def state():
            arms = [server.recommend(user_id=user, track=False)["arm"] for user in range(20)]
            report = server.report("default")
            return arms, server.ask("GET", "/experiment"), len(report["phases"]), report["swaps"], earlier_of(server)

        before = state()
        assert set(before[0]) == {"a", "b"}
        with Server(tmp_path, *shelf.flags("changed", empty_redis.url)) as second:
            assert "stay in force" in second.log()
            second.recommend(user_id="of the second")
            assert state() == before
            stop(second)
        assert (state(), shelf.served_by(server)) == (before, "retrained")
        assert [arm["users"] for arm in server.report("default")["arms"].values()] == [0, 0]


def test_a_restart_with_other_flags_sets_the_arms_before_it_is_ready(tmp_path, shelf):
    flags = shelf.flags("first", "sqlite:///store.db")
    with Server(tmp_path, *flags) as killed:
        shelf.swap(killed, "retrained")
    with Server(tmp_path, *flags, "--model", f"b={shelf.folder / 'changed'}") as server:
        assert list(server.ask("GET", "/experiment")["arms"]) == ["a", "b"]
        assert shelf.served_by(server) == "retrained"
        stop(server)
    with Server(tmp_path, *shelf.flags("changed", "sqlite:///store.db")) as server:
        assert (shelf.served_by(server), earlier_of(server)) == ("changed", ["retrained"])


def test_a_changed_bundle_beats_a_retraining_and_old_replicas_do_not_undo_it(tmp_path, shelf, empty_redis):
    with Server(tmp_path, *shelf.flags("first", empty_redis.url)) as old:
        shelf.swap(old, "retrained")
        with Server(tmp_path, *shelf.flags("changed", empty_redis.url)) as new:
            assert [shelf.served_by(server) for server in (old, new)] == ["retrained", "changed"]
            stop(old)
            wanted = {"bundle": "--model", "version": shelf.versions["changed"]}
            eventually(lambda: status_of(new)["wanted"] == wanted)
            old.start()
            assert (status_of(new)["wanted"], shelf.served_by(new)) == (wanted, "changed")
            assert [swap["version"] for swap in new.report("default")["swaps"]] == [
                shelf.versions[name] for name in ("retrained", "changed")
            ]
            assert new.ask("POST", "/models/a/rollback")["bundle"] == "retrained"
            eventually(lambda: [shelf.served_by(server) for server in (old, new)] == ["retrained"] * 2)
            new.kill()
            assert shelf.served_by(new.start()) == "retrained"


def test_a_retrained_model_returns_with_the_flags_that_it_was_swapped_in_under():
    usual, other = (Flags(control="a", weights={"a": 1}, versions={"a": version}) for version in ("first", "other"))
    deployment = Deployment()
    deployment.list_flags(usual, [])
    deployment.want("a", retrained := Version(bundle="retrained", version="retrained"), deployment.serving("a"))
    deployment.note_swap(Swap(time=0, model="a", **dict(retrained)))
    deployment.list_flags(other, [usual])
    assert deployment.models["a"].version == "other"
    deployment = Deployment.model_validate_json(deployment.model_dump_json())
    deployment.list_flags(usual, [other])
    assert deployment.models["a"].target == retrained
