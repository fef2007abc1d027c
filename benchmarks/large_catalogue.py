"""A worker's memory and the time of new filters, with a million items, 20 attributes and 500 sets of 50,000.

    python benchmarks/large_catalogue.py [--items 1000000] [--sets 500]

All is made up. The model is trained on a few items, and the others get random vectors.
"""

import argparse
import asyncio
import os
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles

import httpx
import numpy as np
import psutil

from generated import write_log
from harness import NETWORK_ALONE, nownext, redis_server, server
from nownext_core.api.changes import SetChange
from nownext_core.bundle.manifest import MANIFEST, IndexScorerFiles, read_manifest, write_manifest
from nownext_core.data.catalogue import Item
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.retrieval.index import quantise
from nownext_core.util.progress import progress_bar
from nownext_service.store import open_store

FILTERS = {
    "Three clauses and a set": "n0 < :high and t1 != :text and :shelf not in categories and in_set(:set)",
    "Three clauses that keep most": "n0 < :high and t1 != :text and :shelf not in categories",
    "Two clauses that keep a fifth": "n0 < :low and t1 != :text",
    "A category": ":shelf in categories and n0 < :high",
}


def large_bundle(folder: Path, count: int, titles: bool = False) -> list[str]:
    log, bundle = write_log(folder / "log.csv", 40_000, 2000), folder / "bundle"
    nownext("train", log, "--out", folder / "run", "--epochs", 1, *NETWORK_ALONE)
    nownext("export", folder / "run", "--out", bundle)
    manifest = read_manifest(bundle)
    ids = Vocabulary.model_validate_json((bundle / manifest.items).read_bytes()).ids
    ids += [f"{number:010}" for number in range(count - len(ids))]
    catalogue = {item_id: Item(title=f"Product {item_id}", categories=[item_id[-2:]]) for item_id in ids if titles}
    Vocabulary(ids=ids, popularity=[1] * count, catalogue=catalogue).write(bundle / manifest.items)
    trained = np.load(bundle / manifest.scorer.vectors)
    vectors = np.random.default_rng(0).standard_normal((count, trained.shape[1]), dtype=np.float32) * trained.std()
    vectors[: len(trained)], manifest.scorer = trained, IndexScorerFiles(shortlist=512)
    files = manifest.scorer.vectors, manifest.scorer.centroids, manifest.scorer.codes
    for name, array in zip(files, (vectors, *quantise(vectors)), strict=True):
        np.save(bundle / name, array)
    (bundle / MANIFEST).unlink()
    write_manifest(bundle, manifest)
    return ids


async def fill(url: str, ids: list[str], sets: int) -> None:
    random = Random(0)

    def record(item_id: str) -> Item:
        attributes = {
            **{f"n{number}": random.randrange(10_000) / 100 for number in range(8)},
            **{f"t{number}": f"value {random.randrange(5 * 6**number)}" for number in range(6)},
            **{f"b{number}": random.random() < 0.5 for number in range(4)},
            "tags": [f"tag {random.randrange(300)}" for _ in range(3)],
            "sku": f"SKU-{item_id}",
        }
        shelves = [f"shelf {random.randrange(size)}" for size in (20, 2000)]
        return Item(title=f"A made-up product with the number {item_id}", categories=shelves, attributes=attributes)

    async with open_store(url) as store:
        with progress_bar() as bar:
            for start in bar.track(range(0, len(ids), 2000), description="Items"):
                await store.items.put({item_id: record(item_id) for item_id in ids[start : start + 2000]})
            for name in bar.track(range(sets), description="Sets"):
                await store.item_sets.change(
                    SetChange.model_construct(name=str(name), items=random.sample(ids, 50_000))
                )


def time_filters(url: str, ids: list[str], sets: int) -> None:
    random, seconds = Random(1), {name: [] for name in ("", *FILTERS)}
    with httpx.Client(base_url=url, trust_env=False) as http:
        for _ in range(200):
            history = [{"item_id": item, "timestamp": 1_700_000_000} for item in random.sample(ids[:1000], 10)]
            for name in seconds:
                params = {"high": random.uniform(90, 99), "low": random.uniform(15, 25), "set": random.randrange(sets)}
                params |= {"text": f"value {random.randrange(30)}", "shelf": f"shelf {random.randrange(2000)}"}
                rules = {"filter": FILTERS[name], "params": params} if name else {}
                started = time.perf_counter()
                reply = http.post("/recommend", json={"history": history, **rules})
                seconds[name].append(time.perf_counter() - started)
                assert len(reply.json()["items"]) == 10
    print(f"Without a filter: {1000 * median(seconds['']):.1f} ms")
    for name in FILTERS:
        added = [1000 * (own - plain) for own, plain in zip(seconds[name], seconds[""], strict=True)]
        print(f"{name}: {median(added):.1f} ms more; p90 {quantiles(added, n=10)[-1]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--sets", type=int, default=500)
    arguments, megabytes = parser.parse_args(), []
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as store:
        ids = large_bundle(Path(scratch), arguments.items)
        asyncio.run(fill(f"{store}/1", ids, arguments.sets))
        for database in (0, 1):
            started = time.perf_counter()
            with server("--model", f"a={scratch}/bundle", "--store", f"{store}/{database}") as (url, process):
                ready = time.perf_counter() - started
                if database:
                    time_filters(url, ids, arguments.sets)
                megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
                print(f"{'Full' if database else 'Empty'} store: ready in {ready:.0f} s, {megabytes[-1]:,.0f} MB")
    print(f"The catalogue takes {megabytes[1] - megabytes[0]:,.0f} MB, with full caches")


if __name__ == "__main__":
    main()
