"""A shop whose log needs flags, from the first training to the nightly one."""

import pytest

import nownext
from nownext_training.run import Run
from support.cli import NETWORK_ALONE
from support.cli import nownext as command
from support.logs import DAY, START, write_csv

pytestmark = pytest.mark.slow


def test_the_nightly_loop_reads_a_dump_whatever_flags_the_run_recorded(tmp_path):
    rows = [
        (f"{day + 1:02}/03/24", f"p{(user + day) % 9}", f"u{user}", -1 if day == 2 else 1)
        for user in range(40)
        for day in range(6)
    ]
    log, store = write_csv(tmp_path / "log.csv", rows, ("day", "what", "who", "n")), f"sqlite:///{tmp_path}/store.db"
    (tmp_path / "items.csv").write_text("key;label\np1;Tea\n")
    flags = {"user_col": "3", "item_col": "what", "time_col": "1", "time_format": "%d/%m/%y", "returns_col": "n"}
    items = {"items": tmp_path / "items.csv", "items_id_col": "key", "items_title_col": "label"}
    settings = {"preset": "tiny", "epochs": 1, "trends": False, "negative_types": "return"}
    run = nownext.train(log, tmp_path / "run", **flags, **items, **settings)
    assert "Tea" in Run(run.folder).catalogue()["p1"].title
    command("load", log, "--store", store, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()))
    for name in ("dump.parquet", "dump.jsonl"):
        command("dump", "--store", store, "--out", tmp_path / name)
        assert run.evaluate(tmp_path / name)["ndcg@10"] == run.evaluate(log)["ndcg@10"] > 0
    assert "240 events" in command("train", tmp_path / name, "--from", run.folder, "--out", tmp_path / "next").err


def test_exclude_seen_covers_types_that_the_model_does_not_read(tmp_path):
    rows = [(user, f"p{(user + n) % 8}", START + n * DAY, "view") for user in range(40) for n in range(5)]
    rows += [(user, item, START - DAY, "own") for user, item, *_ in rows[4::5]]
    log = write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type"))
    flags = "--preset", "tiny", "--epochs", 1, "--types", "view", "--exclude-seen", *NETWORK_ALONE
    assert (
        "20% of the events follow an event of another type"
        in command("train", log, "--out", tmp_path / "r", *flags).err
    )
    shop = nownext.Recommender(nownext.load_run(tmp_path / "r").export(tmp_path / "bundle"))
    for views in (1, 900):
        history = [{"item_id": "p4", "timestamp": START, "type": "own"}]
        history += [{"item_id": "p0", "timestamp": START + n, "type": "view"} for n in range(views)]
        assert {item.item_id for item in shop.recommend(history, k=8).items} == {f"p{n}" for n in (1, 2, 3, 5, 6, 7)}
