"""The Python API."""

import inspect
import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import typer

import nownext
from nownext import client
from nownext.cli import app
from nownext.train_flags import TrainFlags
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.settings import Settings
from nownext_training.setup.planning import PRESETS
from support import cli, groups
from support.logs import DAY, START, events_of, shop_item_rows, shop_rows
from support.processes import Server

ROOT = Path(__file__).parents[2]
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def columns(rows, *names):
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def test_the_public_names_are_few_and_listed():
    listed = re.findall(r"^\| `(nownext[.\w]*)", (ROOT / "docs" / "python.md").read_text(), re.MULTILINE)
    public = [f"{module.__name__}.{name}" for module in (nownext, client) for name in module.__all__]
    assert sorted(listed) == sorted(public)
    assert all(getattr(nownext, name) for name in nownext.__all__)
    assert cli.nownext("--version").out == f"nownext {version('nownext')}\n" == f"nownext {nownext.__version__}\n"


def test_train_has_a_keyword_for_every_flag():
    flags = {option.opts[0] for option in typer.main.get_command(app).commands["train"].params} - {"log"}
    keywords = {*inspect.signature(nownext.train).parameters} - {"events"}
    assert {f"--{name.strip('_').replace('_', '-')}" for name in keywords} == flags


def test_every_train_flag_that_names_a_setting_sets_it():
    flags = TrainFlags(preset="tiny", epochs=3, types="view, buy", target_types=("buy",), text_model=Path("a/b"))
    expected = {"epochs": 3, "types": ["view", "buy"], "target_types": ["buy"], "text_model": "a/b"}
    assert flags.choices() == PRESETS["tiny"] | expected
    others = vars(flags).keys() - Settings.model_fields.keys()  # A misspelt flag would be here, and have no effect.
    assert others == {"preset", "config", "items", "device", "resume", "from_"}


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.slow
def test_a_table_trains_the_model_that_its_file_does(tmp_path, shop, library):
    events = TABLES[library](columns(shop_rows(), "who", "item_id", "timestamp"))
    items = TABLES[library](columns(shop_item_rows(), "item_id", "title", "categories"))
    like_the_shop = {"encoding": "rote", "preset": "tiny", "split": "leave-one-out"}
    run = nownext.train(events, tmp_path / "run", items=items, epochs=np.int64(1), user_col="who", **like_the_shop)
    assert (run.folder / "items.json").read_bytes() == (shop.run / "items.json").read_bytes()
    ours, theirs = (json.loads((folder / "run.json").read_text()) for folder in (run.folder, shop.run))
    assert ours["epochs"][0]["loss"] == theirs["epochs"][0]["loss"]
    assert run.evaluate(events) == run.metrics == nownext.load_run(str(run.folder)).metrics


WHEN = datetime(2024, 1, 1, 0, 0, 0, 5000, tzinfo=UTC)
EVENTS = [("1", "007", START * 1000 + 5), ("2", "7", START * 1000 + 5)]
PLAIN = {"user": [1, 2], "item": ["007", "7"], "time": [WHEN] * 2}


@pytest.mark.parametrize(
    "table",
    [
        lambda: pd.DataFrame(PLAIN).astype({"item": "category", "user": "Int64"}),
        lambda: pd.DataFrame(PLAIN).assign(time=lambda table: table.time.dt.tz_convert("Asia/Tokyo")),
        lambda: pd.DataFrame(PLAIN).assign(time=lambda table: table.time.dt.tz_localize(None).astype("M8[ns]")),
        lambda: pd.DataFrame(PLAIN).set_index(["user", "time"]),
        lambda: pd.DataFrame({**PLAIN, "item": ["007", 7], "other": [object(), {}], 5: [1j, 2j]}),
        lambda: pd.DataFrame(PLAIN).assign(month=pd.Period("2024-01"), band=pd.cut([1, 2], 2)),
        lambda: pd.DataFrame({"user": [1, None, 2], "item": ["007", "x", "7"], "time": WHEN}),
        lambda: pd.DataFrame(PLAIN).convert_dtypes(dtype_backend="pyarrow"),
        lambda: pl.DataFrame(PLAIN).cast({"item": pl.Categorical}),
        lambda: pl.DataFrame(PLAIN).with_columns(pl.col("time").dt.convert_time_zone("America/Lima")),
        lambda: pl.DataFrame(PLAIN).with_columns(value=None, timezone=None, type=None),
        lambda: pa.table(PLAIN).to_reader(),
        lambda: pa.concat_tables([pa.table(PLAIN).slice(0, 1), pa.table(PLAIN).slice(1)]),
    ],
)
def test_tables_as_people_have_them(table):
    assert events_of(read_log(table(), LogOptions())) == EVENTS


def test_the_callers_table_is_left_as_it_was():
    table = pd.DataFrame({**PLAIN, "note": ["a", "b"]})
    before = table.copy()
    read_log(table, LogOptions())
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.slow
def test_a_large_table_keeps_its_order_and_a_rare_text_among_numbers():
    items = np.random.default_rng(0).permutation(300_000).tolist()
    items[1234] = "007"
    for table in (pd.DataFrame({"item": items}), pl.DataFrame({"item": list(map(str, items))})):
        table = table.assign(user=1, time=5) if isinstance(table, pd.DataFrame) else table.with_columns(user=1, time=5)
        assert [item for _, item, _ in events_of(read_log(table, LogOptions()))] == list(map(str, items))


@pytest.mark.slow
def test_pandas_and_polars_need_no_pyarrow_and_recommending_no_pytorch(shop):
    script = f"""
import sys
sys.modules.update(pyarrow=None, torch=None)
import nownext
assert nownext.client.Client and sys.modules.keys().isdisjoint(("duckdb", "fastapi", "onnxruntime", "redis"))
import nownext, pandas, polars
from nownext_core.logs.reader import LogOptions, read_log
for table in (pandas.DataFrame, polars.DataFrame):
    assert read_log(table({{"user": [1], "item": ["007"], "time": [5]}}), LogOptions()).item_ids == ["007"]
print(nownext.Recommender({str(shop.bundle)!r}).recommend([{{"item_id": "i5", "timestamp": 5}}]).source)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "model\n", done.stderr


def test_a_recommender_gives_what_http_gives(tmp_path, shop, grown):
    flags = ("--model", f"shop={shop.bundle}", "--model", f"grown={grown}")
    with Server(tmp_path, *flags) as server, client.Client(server.url) as http:
        for bundle, ids in ((shop.bundle, ["i5", 7, "i9", "i30"]), (grown, [*groups.NEW[:2], *groups.TRAINED[:2]])):
            ours = nownext.Recommender(bundle)
            changes = [{"item_id": ids[3], "available": False}, {"item_id": "new", "title": "New"}]
            for either in (ours, http):
                either.put_items(changes)
            history = [
                {"item_id": item, "timestamp": START + day * DAY, "value": 1, "timezone": UTC}
                for day, item in enumerate(ids[:3])
            ]
            for ask in (
                {"history": history},
                {"history": history[::-1], "at": datetime.fromtimestamp(START + DAY, UTC), "k": np.int64(3)},
                {"history": history, "exclude_seen": False, "candidates": pl.Series([*map(str, ids), "new"])},
                {"history": history, "categories": ["odd", "g1"], "exclude": np.array(ids[:1])},
                {"history": []},
            ):
                ask = {"at": START + 9 * DAY, **ask}
                replies = ours.recommend(**ask), http.recommend(**ask, model=bundle.name)
                assert replies[0].items
                assert replies[0] == replies[1].model_copy(update={"request_id": replies[0].request_id})
            for item_id in (ids[1], "unknown"):
                replies = ours.similar(item_id, k=4), http.similar(item_id, k=4, model=bundle.name)
                assert replies[0] == replies[1].model_copy(update={"request_id": replies[0].request_id})


def test_threads_can_share_a_recommender(shop):
    recommender = nownext.Recommender(shop.bundle)

    def ask(number):
        return recommender.recommend([{"item_id": f"i{number % 70}", "timestamp": START}], at=START).items

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(200))) == list(map(ask, range(200)))


EVENT = {"item_id": "i1", "timestamp": START}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda shop: nownext.train("absent.csv", "run"), "no file absent.csv"),
        (lambda shop: nownext.train([(1, 2, 3)], "run"), "events must be a path, or a pandas, Polars or Arrow table"),
        (lambda shop: nownext.train(pl.LazyFrame(PLAIN), "run"), "collect()"),
        (lambda shop: nownext.train(pd.DataFrame(), "run"), "The table"),
        (lambda shop: nownext.train(pd.DataFrame(PLAIN).iloc[:0], "run"), "no rows"),
        (
            lambda shop: nownext.train(pa.table({"a": [1]}), "run"),
            "(In Python, write user_col= for --user-col and item_col=",
        ),
        (lambda shop: nownext.train(pd.DataFrame({**PLAIN, "time": ["1", "x"]}), "run"), "row 2, column 'time'"),
        (lambda shop: nownext.train(shop.log, None), "out must be a path"),
        (lambda shop: nownext.train(shop.log, shop.run), "already exists"),
        (lambda shop: nownext.train(shop.log, shop.log / "run", preset="tiny"), "shop.csv"),
        (lambda shop: nownext.train(shop.log, "run", epoch=1), "Did you mean epochs?"),
        (lambda shop: nownext.train(shop.log, "run", keep_seen=True), "Write exclude_seen=False"),
        (lambda shop: nownext.Run("absent").metrics, "is not a run"),
        (lambda shop: nownext.train(shop.log, "run", width=8), "config={...}"),
        (lambda shop: nownext.train(shop.log, "run", epochs="5"), "epochs: Input should be a valid integer"),
        (lambda shop: nownext.train(shop.log, "run", config={"widht": 8}), "unknown keys: widht"),
        (lambda shop: nownext.train(shop.log, "run", types=["buy"]), "no events of type buy"),
        (lambda shop: nownext.train(shop.log, "run", skip_rows=-1), "skip_rows"),
        (lambda shop: nownext.load_run(shop.bundle), "is not a run"),
        (lambda shop: nownext.load_run(shop.run).evaluate(shop.log, usercol="a"), "Did you mean user_col?"),
        (lambda shop: nownext.load_run(shop.run).export(shop.bundle), "already exists"),
        (lambda shop: nownext.Recommender(nownext.load_run(shop.run)), "is a run. Export it"),
        (lambda shop: nownext.Recommender("absent"), "no such folder"),
        (lambda shop: nownext.Recommender(shop.bundle, device="tpu"), "'cpu', 'cuda' or"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend(), "needs history"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend("u1"), "list of dicts"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend(user_id="u1"), "user_id needs a server"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend(pd.DataFrame([EVENT])), 'to_dict("records")'),
        (lambda shop: nownext.Recommender(shop.bundle).recommend([{"item_id": 1}]), "history.0.timestamp"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend([EVENT], k=0), "k: "),
        (lambda shop: nownext.Recommender(shop.bundle).recommend([EVENT], at=WHEN.replace(tzinfo=None)), "offset"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend([EVENT], exclud=[]), "Did you mean exclude?"),
        (lambda shop: nownext.Recommender(shop.bundle).recommend([EVENT], exclude=[object()]), "object"),
        (lambda shop: nownext.Recommender(shop.bundle).similar("\ud800"), "cannot be used"),
    ],
)
def test_a_mistake_raises_nownext_error_and_writes_nothing(tmp_path, monkeypatch, shop, call, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nownext.NownextError, match=re.escape(cause)):
        call(shop)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.thorough
def test_the_example_learns_a_morning_and_an_evening_drink(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(ROOT / "examples" / "quickstart.py")
    _, morning, evening = capsys.readouterr().out.splitlines()
    own = {event["timestamp"].hour: event["item_id"] for event in names["history"]}
    assert (morning.partition(" ")[2], evening.partition(" ")[2]) == (own[8], own[20])
    assert names["figures"]["ndcg@10"] > names["baseline"]["ndcg@10"]
