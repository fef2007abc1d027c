"""docs/recipes.md, run as it is written, on a SQLite store."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.cli import nownext
from support.processes import Server

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
IN_STOCK = {"milk", "pasta-1", "pasta-2", "sauce-1", "sauce-2", *(f"yogurt-{n}" for n in range(1, 20))}


def ids_of(items):
    return [item.item_id for item in items]


@pytest.mark.slow
def test_every_recipe(groceries, models_folder, tmp_path, monkeypatch):
    store, names = f"sqlite:///{tmp_path}/store.db", {}
    nownext("load", groceries.log, "--items", models_folder / "grocery-items.csv", "--store", store)
    with Server(tmp_path, "--model", f"m={groceries.bundle}", "--store", store) as server:
        monkeypatch.setenv("NOWNEXT_URL", server.url)
        env = {"BUNDLE": str(groceries.bundle), "STORE": store, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
            if language == "python":
                exec(code, names)
            else:
                subprocess.run(["sh", "-c", code], cwd=tmp_path, env=env, check=True, capture_output=True)
        history = [event["item_id"] for event in server.history("c1")]
        names["shop"].close()
    made = SimpleNamespace(**names)

    brands = Counter(item.attributes["brand"] for item in made.home.items)
    assert len(made.home.items) == 8
    assert set(ids_of(made.home.items)) <= IN_STOCK
    assert max(count for brand, count in brands.items() if brand) <= 2
    assert history[-1] == "yogurt-3"
    assert list(map(len, made.pages)) == [5, 5, 1]
    assert {item.item_id for page in made.pages for item in page} == {f"yogurt-{n}" for n in range(1, 20) if n % 7 < 4}
    assert [item.attributes["price"] <= 2.5 and "yogurt" in item.item_id for item in made.others.items] == [True] * 4
    assert made.extras.items[0].item_id == "sauce-1"
    assert set(ids_of(made.again.items)) == IN_STOCK.intersection(history) - {"yogurt-3"}
    assert (made.offer.items[1].item_id, made.offer.items[1].pinned) == ("sauce-2", True)
    assert [item_id.startswith("yogurt") for item_id in ids_of(made.trending.items)] == [True] * 4
    assert ids_of(made.viewed.items) == list(dict.fromkeys(reversed(history)))[:4]
    assert ids_of(made.arrivals.items) == ["sauce-2", "sauce-1"]
    assert len(set(ids_of(made.varied.items)) - set(history)) >= 3
    assert len((tmp_path / "users.csv").read_text().splitlines()) == 51
    mails = [json.loads(line) for line in (tmp_path / "mail.jsonl").read_text().splitlines()]
    assert [len(mail["items"]) for mail in mails] == [4] * 200
    assert all(item["item_id"] in IN_STOCK and "because" in item for mail in mails for item in mail["items"])
