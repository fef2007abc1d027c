"""The rollback list, and rollbacks that are sent twice."""

import pytest

from nownext.client import AsyncClient, Client, ServiceError
from nownext_service.deployment.document import Deployment, Version
from nownext_service.deployment.experiment import Swap
from support.losing import losing_proxy
from support.processes import Server, eventually
from support.shelves import Shelf, earlier_of, status_of


@pytest.fixture
def shelf(tmp_path, shop, groceries, semantic):
    return Shelf(tmp_path, first=shop.bundle, second=groceries.bundle, third=semantic.bundle, copy=groceries.bundle)


@pytest.fixture
def swapped(tmp_path, shelf):
    with Server(tmp_path, *shelf.flags("first", "sqlite:///store.db")) as server:
        for name in ("second", "third"):
            shelf.swap(server, name)
        yield server


def test_failed_swaps_push_nothing_off_a_full_list():
    deployment, serving = Deployment(), None
    for name in "abcd":
        deployment.want("m", Version(bundle=name, version=name), serving)
        deployment.note_swap(Swap(time=0, model="m", bundle=name, version=name))
        serving = Version(bundle=name, version=name)
    for version in ("b", "d", "new", None):
        deployment.want("m", Version(bundle="damaged", version=version), serving)
        deployment.note_swap(Swap(time=0, model="m", bundle="d", version="d"))
        assert deployment.serving("m") == serving
    assert [deployment.roll_back("m").bundle for _ in range(4)] == list("dcba")


@pytest.mark.slow
def test_a_swap_to_a_damaged_copy_leaves_the_list_alone(tmp_path, shelf, swapped):
    shelf.damage("copy")
    for serving, earlier in (("third", ["second", "--model"]), ("second", ["--model"])):
        eventually(lambda serving=serving: shelf.served_by(swapped) == serving)
        swapped.ask("PUT", "/models/a", {"bundle": "copy"})
        eventually(lambda: status_of(swapped)["error"])
        assert earlier_of(swapped) == earlier
        with Server(tmp_path, *shelf.flags("first", "sqlite:///store.db")) as new:
            assert status_of(new)["loaded"]["bundle"] == serving
        leaving = {"from_version": shelf.versions["copy"]}
        assert swapped.ask("POST", "/models/a/rollback", leaving)["bundle"] == serving
        assert swapped.http.post("/models/a/rollback", json=leaving).json()["code"] == "already_rolled_back"
        eventually(lambda: not status_of(swapped)["error"])
        assert earlier_of(swapped) == earlier
        with Client(swapped.url, timeout=30) as client:
            client.rollback("a")
    eventually(lambda: shelf.served_by(swapped) == "first")


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_rollback_that_is_sent_again_goes_back_once(shelf, swapped):
    stale = swapped.http.post("/models/a/rollback", json={"from_version": shelf.versions["second"]})
    assert (stale.status_code, stale.json()["code"]) == (409, "stale_revision")
    with losing_proxy(swapped, [None, 504]) as (url, attempts), Client(url, timeout=30) as client:
        client.rollback("a")
        assert (len(attempts), client.models()["a"].wanted.bundle) == (3, "second")
    async with AsyncClient(swapped.url, timeout=30) as client:
        await client.rollback("a", from_version=shelf.versions["third"])
        with pytest.raises(ServiceError, match="nothing was changed"):
            await client.rollback("a", from_version=shelf.versions["first"])
        assert (await client.models())["a"].wanted.bundle == "second"
        assert (await client.put_model("a", "third")).version == shelf.versions["third"]
