"""`nownext up`, from a first start to a restart. In the log, a user goes from each item to the next."""

import asyncio
import signal
from collections import Counter
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from nownext.retraining.bundles import needs_first_model
from nownext.retraining.candidate import Candidate, Outcome
from nownext.retraining.gate import lack_for_first_model
from nownext.retraining.rounds import Retrainer
from nownext_core.api.models import FROM_FLAG
from nownext_core.bundle.manifest import read_manifest
from nownext_core.data.catalogue import Item
from nownext_core.data.times import MINUTE, now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_service.deployment import progress
from nownext_service.deployment.document import Deployment, Version, Wanted, change_deployment
from nownext_service.deployment.retraining import change_ledger, note_load, read_loads
from nownext_service.offline.loading import read_stored_items
from nownext_service.server import listen
from nownext_service.store import open_store
from support.cli import nownext, refusal
from support.logs import DAY, START, visits, write_csv
from support.processes import NOWNEXT, Server, eventually
from support.quick_training import quick_training, with_little_niceness, with_startup_code

UP = *NOWNEXT, "up"


def write_items(folder, **titles):
    rows = [(f"p{n}", titles.get(f"p{n}", f"Product {n}")) for n in range(40)]
    return write_csv(folder / "items.csv", rows, ("item_id", "title"))


def in_store(url, work):
    async def opened():
        async with open_store(url) as store:
            return await work(store)

    return asyncio.run(opened())


def status(server):
    return server.ask("GET", "/models")["models"]["main"]


def training(server):
    found = status(server)["training"] or {}
    return found.get("state"), found.get("message")


def trainer_of(server):
    children = psutil.Process(server.process.pid).children()
    return next(child for child in children if "--multiprocessing-fork" in child.cmdline())


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_it_serves_at_once_trains_when_it_can_and_goes_on_after_kills(tmp_path, models_folder):
    rows = list(visits(range(10)))
    files = write_csv(tmp_path / "log.csv", rows[:800]), "--items", write_items(tmp_path)
    (pause := tmp_path / "pause").touch()
    after_p7 = {"history": [{"item_id": "p7", "timestamp": START + 10 * DAY}], "at": START + 10 * DAY + 60}
    env = quick_training(tmp_path / "quick", models_folder / "graphs", pause)
    with Server(tmp_path, *files, env=env, command=UP) as server:
        assert (status(server)["is_starter"], status(server)["warnings"]) == (True, [])
        assert "p8" in server.top(**after_p7, k=3)
        counts = Counter(item for _, item, _ in rows[:800])
        assert counts[server.top(user_id="stranger")[0]] == max(counts.values())  # Though the log is years old.
        waiting = "waiting", "The store has 800 of the 1,000 events that a first training needs."
        eventually(lambda: training(server) == waiting, patience=240)
        server.ask("PUT", "/items", {"items": [{"item_id": "p8", "title": "Edited"}]})
        events = [dict(zip(("user_id", "item_id", "timestamp"), row, strict=True)) for row in rows[800:]]
        server.ask("POST", "/events", {"events": events})

        eventually(lambda: training(server) == ("running", "Epoch 1 of at most 12."), patience=240)
        killed = trainer_of(server)
        assert killed.nice() > psutil.Process(server.process.pid).nice() or killed.nice() == 19
        killed.kill()
        eventually(lambda: training(server)[0] == "failed")
        pause.unlink()
        eventually(lambda: status(server)["retraining"]["result"] == "live", patience=240)
        trained = status(server)
        assert (trained["is_starter"], trained["training"]) == (False, None)
        assert server.top(**after_p7)[0] == "p8"

        trainer = trainer_of(server)
        server.signal(signal.SIGKILL)
        eventually(lambda: has_ended(trainer))

    with Server(tmp_path, *files, env=with_little_niceness(tmp_path / "again"), command=UP) as server:
        assert status(server)["loaded"]["version"] == trained["loaded"]["version"]
        assert server.recommend(**after_p7)["items"][0]["title"] == "Edited"
        eventually(lambda: "The next retraining of main is at" in server.log())
        assert ("Loaded" in server.log(), status(server)["retraining"]) == (False, trained["retraining"])
        trainer = trainer_of(server)
        server.stop()
        assert has_ended(trainer)
        assert "Traceback" not in server.log()


@pytest.mark.slow
def test_with_no_log_and_no_pytorch_it_serves_live_evidence_behind_the_keys_of_serve(tmp_path):
    env = with_startup_code(tmp_path / "bare", "import sys; sys.modules['torch'] = None")
    keys = {"NOWNEXT_API_KEY": "other", "NOWNEXT_ADMIN_KEY": "secret"}
    with Server(tmp_path, "--namespace", "de", env=env | keys, command=UP) as server:
        assert server.http.get("/models").status_code == 401
        server.http.headers["Authorization"] = "Bearer secret"
        assert server.top(user_id="ann") == []
        server.ask("PUT", "/items", {"items": [{"item_id": "jam", "title": "Jam"}]})
        eventually(lambda: server.top(user_id="ann") == ["jam"])
        for user in ("bob", "cat"):
            server.post(user, ("tea", now() - 2 * MINUTE), ("milk", now() - MINUTE))
        server.post("ann", ("tea",))
        eventually(lambda: server.top(user_id="ann", exclude_seen=True)[:1] == ["milk"])
        eventually(lambda: training(server)[0] == "failed")
        assert "pip install '.[train]'" in training(server)[1]
        assert "pip install '.[train]'" in server.log()
        server.stop()
    places = "--journal", tmp_path / "nownext-data" / "journal", "--namespace", "de"
    assert nownext("placements", *places, "--json").json()["placements"][0]["route"]
    store = "--store", f"sqlite:///{tmp_path}/nownext-data/nownext.db", "--namespace", "de"
    assert "Wrote 5 events" in nownext("dump", "--out", tmp_path / "events.jsonl", *store).out


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs `up` until it would serve."""
    monkeypatch.setattr("nownext_service.server.serve", lambda *_: None)
    return partial(nownext, "up", "--dir", tmp_path, "--port", 0)


def test_a_changed_item_file_loads_only_the_records_that_changed_in_it(tmp_path, start):
    url = f"sqlite:///{tmp_path}/nownext.db"
    start("--items", write_items(tmp_path))
    in_store(url, lambda store: store.items.put({"p1": Item(title="Edited"), "p2": Item(title="Edited")}))
    assert "Loaded 1 item record" in start("--items", write_items(tmp_path, p2="Renamed")).out
    titles = {item_id: item.title for item_id, item in in_store(url, read_stored_items).items()}
    assert [titles[item_id] for item_id in ("p0", "p1", "p2")] == ["Product 0", "Edited", "Renamed"]


def test_a_changed_log_is_loaded_and_makes_a_training_due(tmp_path, start):
    url = f"sqlite:///{tmp_path}/nownext.db"
    log = write_csv(tmp_path / "log.csv", [("ann", "tea", START)])
    assert "Loaded 1 events" in start(log).out
    assert "Loaded" not in start(log).out
    with_value = write_csv(log, [("ann", "tea", START, 3), ("bob", "jam", START, 4)], ("user", "item", "time", "value"))
    assert "Loaded 1 events" in start(with_value).out
    assert in_store(url, read_loads) == {"main": 2}


def test_a_mistake_stops_it_before_the_load(tmp_path, monkeypatch):
    monkeypatch.delenv("NOWNEXT_API_KEY", raising=False)
    command = "up", write_csv(tmp_path / "log.csv", visits([0])), "--dir", tmp_path
    with listen("127.0.0.1", 0) as taken:
        assert "Choose another --port" in refusal(*command, "--port", taken.getsockname()[1])
    assert "Set both NOWNEXT_API_KEY" in refusal(*command, "--host", "0.0.0.0")
    assert "must name one site" in refusal(*command, "--allow-origin", "shop.example/home")
    assert not (tmp_path / "nownext.db").exists()


def test_a_first_model_needs_users_to_test_it_on(tmp_path):
    def lack(rows):
        return lack_for_first_model(read_log(write_csv(tmp_path / "log.csv", rows), LogOptions()))

    assert lack(visits(range(10))) is None
    assert "0 of the 20 users" in lack((f"visitor{n}", "tea", START + n) for n in range(2000))
    assert "1 of the 20 users" in lack(("robot", f"p{n}", START + n) for n in range(2000))


def test_a_starter_is_not_replaced_while_a_trained_model_loads_or_after_a_rollback():
    starter = SimpleNamespace(bundle=None, version="starter", is_starter=True)
    trained = Version(bundle="trained", version="trained")

    def needs(wanted, **errors):
        worker = SimpleNamespace(loaded={"main": starter}, errors=errors)
        return needs_first_model("main", Deployment(models={"main": wanted} if wanted else {}), [worker])

    assert needs(None)
    assert not needs(Wanted(**dict(trained), listed=True))
    assert needs(Wanted(**dict(trained), listed=True), main="Its folder is gone.")
    assert not needs(Wanted(bundle=FROM_FLAG, version="starter", undoes=trained))


@pytest.mark.parametrize(("added", "is_first"), [(100, False), (1500, True)])
def test_only_a_log_that_is_most_of_the_store_skips_the_gate(tmp_path, shop, monkeypatch, added, is_first):
    url = f"sqlite:///{tmp_path}/store.db"
    nownext("load", write_csv(tmp_path / "log.csv", visits(range(10))), "--store", url)
    (tmp_path / "own").symlink_to(shop.bundle)
    live = Version(bundle="own", version=read_manifest(shop.bundle).version)
    in_store(url, partial(change_deployment, change=lambda one: one.models.update(main=Wanted(**dict(live)))))
    in_store(url, partial(change_ledger, model="main", add=["own"], with_defaults=is_first))
    in_store(url, partial(note_load, model="main", added=added))
    for step in ("make", "make_first"):
        monkeypatch.setattr(Candidate, step, lambda own, step=step: Outcome("waiting", f"{step} {own.with_defaults}"))
    assert Retrainer(url, tmp_path).run("main").reason == ("make_first True" if is_first else "make False")
    assert in_store(url, read_loads) == {}


def test_a_training_that_gives_no_sign_of_life_counts_as_failed(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/store.db"
    posted = now()
    monkeypatch.setattr(progress, "now", lambda: posted)
    in_store(url, partial(progress.post_progress, model="a", state="running", message="Epoch 1."))
    in_store(url, partial(progress.post_progress, model="b", state="waiting", message="Too few events."))
    assert [one.state for one in in_store(url, progress.read_progress).values()] == ["running", "waiting"]
    monkeypatch.setattr(progress, "now", lambda: posted + MINUTE)
    assert [one.state for one in in_store(url, progress.read_progress).values()] == ["failed", "waiting"]
