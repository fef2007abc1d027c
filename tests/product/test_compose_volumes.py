"""What `up` does to the volumes of an earlier `up`. The command runs on a real Redis, until it would serve."""

import asyncio
import shutil

import pytest

from nownext.demo.stocking import make_room, stock
from nownext_core.data.catalogue import Item
from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_service.deployment.scenarios import read_scenarios
from nownext_service.store import open_store
from nownext_training.setup.planning import PRESETS
from support.cli import nownext, refusal
from support.compose import services
from support.logs import DAY, START, write_csv
from support.processes import Redis
from support.releases import SECOND, Release

pytestmark = pytest.mark.slow
OWN_ROWS = [(user, f"own-{(user + day) % 10}", START + day * DAY + user) for user in range(1, 41) for day in range(8)]
QUICK = """
from nownext.demo import shop
from nownext_training.setup.planning import PRESETS
shop.CUSTOMERS = 40
PRESETS["small"] = PRESETS["tiny"] = PRESETS["tiny"] | {"epochs": 1, "layers": 1}
"""


class Volumes:
    def __init__(self, folder, redis):
        self.folder = folder
        self.volume = folder / "models"
        self.url = redis.url
        self.log = write_csv(folder / "own.csv", OWN_ROWS)

    def up(self, **variables):
        """Return what the command told. `models` then has the names of the models that it would serve."""
        service = services(**{name: str(value) for name, value in variables.items()})["nownext"]
        here = {"/models": self.volume, "/journal": self.folder / "journal", "redis://redis:6379": self.url}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "nownext_service.server.serve", lambda settings, _: setattr(self, "models", [*settings.models])
            )
            for name, value in service["environment"].items():
                patch.setenv(name, value or "")
            command = (here.get(part, part) for part in service["command"])
            return nownext(*command, "--host", "127.0.0.1", "--port", 0).err

    def put(self, item_id, title):
        async def work():
            async with open_store(self.url) as store:
                await store.items.put({item_id: Item(title=title)})

        asyncio.run(work())

    def contents(self, database=0):
        """The number of events, each item's title, and the names of the scenarios."""

        async def work():
            async with open_store(f"{self.url}/{database}") as store:
                events = sum([history.count() async for page in store.scan() for history in page.values()])
                titles = {item_id: item.title for item_id, item in (await store.items.changed(0))[1].items()}
                return events, titles, list((await read_scenarios(store))[1])

        return asyncio.run(work())


@pytest.fixture
def volumes(tmp_path):
    with Redis(tmp_path) as redis:
        yield Volumes(tmp_path, redis)


def test_up_undoes_no_change_and_never_mixes_the_made_up_shop_with_a_users_log(volumes, demo_folder):
    shutil.copytree(demo_folder[0], volumes.volume)
    volumes.up()
    volumes.put("101", "Ristretto")
    demo = volumes.contents()
    volumes.up()
    assert volumes.contents() == demo
    assert (demo[1]["101"], volumes.models) == ("Ristretto", ["order", "time"])
    flags = "--no-serve", "--dir", volumes.volume, "--store", volumes.url
    assert "holds the made-up shop" in refusal("demo", "--data", volumes.log, *flags)
    assert "holds the made-up shop" in refusal("up", volumes.log, *flags[1:], "--port", 0)

    items = write_csv(volumes.folder / "items.csv", [("own-1", "Tea"), ("own-2", "Jam")], ("id", "title"))
    assert "moved to database 1" in volumes.up(LOG=volumes.log, ITEMS=items)
    assert volumes.contents() == (320, {"own-1": "Tea", "own-2": "Jam"}, [])
    assert volumes.contents(database=1) == demo

    volumes.put("own-1", "Green tea")
    volumes.up(LOG=volumes.log, ITEMS=items)
    volumes.up()
    assert volumes.contents() == (320, {"own-1": "Green tea", "own-2": "Jam"}, [])
    assert volumes.models == ["main"]

    volumes.up(LOG=volumes.log, ITEMS=write_csv(items, [("own-2", "Honey")], ("id", "title")))
    assert volumes.contents()[1] == {"own-1": "Green tea", "own-2": "Honey"}


def test_a_user_who_was_erased_during_the_demo_does_not_come_back_with_the_log(volumes):
    log = read_log(volumes.log, LogOptions())

    async def work():
        await stock(volumes.url, log, {}, None, made_up=True)
        async with open_store(volumes.url) as store:
            await store.erase("1", now())
        await make_room(volumes.url, volumes.folder / "absent.csv", set_aside=True)
        await stock(volumes.url, log, {}, None, made_up=False)

    asyncio.run(work())
    assert volumes.contents()[0] == volumes.contents(database=1)[0] == 320 - 8


def test_the_made_up_shop_is_not_moved_with_a_database_that_a_namespace_uses(volumes):
    asyncio.run(stock(volumes.url, read_log(volumes.log, LogOptions()), {}, None, made_up=True))
    nownext("load", volumes.log, "--store", volumes.url, "--namespace", "de")
    with pytest.raises(NownextError, match="holds the made-up shop"):
        asyncio.run(make_room(volumes.url, volumes.folder / "absent.csv", set_aside=True))


def test_the_made_up_shop_does_not_join_a_store_that_was_filled_another_way(volumes):
    nownext("load", volumes.log, "--store", volumes.url)
    assert "holds other data" in refusal("demo", "--no-serve", "--dir", volumes.volume, "--store", volumes.url)
    assert volumes.contents() == (320, {}, [])


@pytest.mark.thorough
@pytest.mark.parametrize("had_own_log", [False, True])
def test_the_volumes_of_the_second_release_still_open(volumes, tmp_path_factory, had_own_log):
    items = write_csv(volumes.folder / "items.csv", [("101", "Tea")], ("id", "title"))
    flags = ["--data", volumes.log, "--items", items] if had_own_log else []
    release = Release(SECOND, tmp_path_factory.mktemp("release"))
    done = release.attempt(
        ["demo", "--no-serve", "--dir", volumes.volume, "--store", volumes.url, *flags], prelude=QUICK
    )
    assert done.returncode == 0, done.stderr
    volumes.put("101", "Ristretto")
    before = volumes.contents()
    if had_own_log:
        volumes.up()
        volumes.up(LOG=volumes.log)
        assert (volumes.contents(), volumes.models) == (before, ["main"])
    else:
        volumes.up(LOG=volumes.log)
        assert (volumes.contents(), volumes.contents(database=1)) == ((320, {}, []), before)


@pytest.mark.thorough
def test_a_demo_that_the_second_release_left_before_its_export_goes_on(tmp_path, tmp_path_factory, monkeypatch):
    command = ["demo", "--no-serve", "--dir", tmp_path]
    done = Release(SECOND, tmp_path_factory.mktemp("release")).attempt(command, prelude=QUICK)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(tmp_path / "bundles" / "time")
    monkeypatch.setitem(PRESETS, "tiny", PRESETS["tiny"] | {"epochs": 1, "layers": 1})
    assert "time: morning" in nownext(*command).out
