"""What an encoding and a large model cost, on one thread and on generated logs.

python benchmarks/inference.py encodings|gpt2
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from threadpoolctl import threadpool_limits

from generated import write_log
from harness import NETWORK_ALONE, nownext, server
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import HOUR, now
from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def one_epoch(log: Path, name: str, *flags: object) -> Path:
    nownext(
        "train", log, "--out", log.with_name(f"{name}-run"), "--epochs", 1, "--exclude-seen", *NETWORK_ALONE, *flags
    )
    nownext("export", log.with_name(f"{name}-run"), "--out", log.with_name(name))
    return log.with_name(name)


def encodings(folder: Path) -> None:
    """Encoding, scoring and top-k, with the `small` preset, full windows and a catalogue of about Beauty's size."""
    log, names = write_log(folder / "log.csv", 50_000, 13_000), ("index-rope", "torope-split-dim", "rote")
    bundles = [Bundle(one_epoch(log, name, "--encoding", name, "--no-context")) for name in names]
    random = np.random.default_rng(0)
    for batch in (1, 32):
        times = now() + random.integers(48 * HOUR, size=(batch, 50)).cumsum(1)
        events = {"items": random.integers(1000, size=(batch, 50)), "times": times}
        windows = Windows(events, np.full(batch, 50), {"request_times": times[:, -1] + HOUR})
        taken = np.zeros((400, len(names)))
        for row in taken:
            for turn in random.permutation(len(names)):
                row[turn] = milliseconds(
                    partial(bundles[turn].retriever.top, windows, [Constraints()] * batch, [10] * batch)
                )
        ratios = zip(names[1:], np.median(taken[:, 1:] / taken[:, :1], axis=0), strict=True)
        more = ", ".join(f"{name} {ratio - 1:+.1%}" for name, ratio in ratios)
        print(f"Batch of {batch}: index-rope {np.median(taken[:, 0]):.2f} ms; {more}", flush=True)


def gpt2(folder: Path) -> None:
    """Over HTTP. A user with over 200 events returns 60 times, with one new event each time."""
    bundle = one_epoch(write_log(folder / "log.csv", 600, 100), "gpt2", "--preset", "gpt2")
    nownext("export", folder / "gpt2-run", "--out", folder / "quantized", "--quantize")
    random, item_ids = np.random.default_rng(0), Bundle(bundle).item_ids
    times = (now() - random.integers(HOUR, size=260).cumsum())[::-1].tolist()
    history = [{"item_id": str(random.choice(item_ids)), "timestamp": at} for at in times]
    flags = ("--model", f"float32={bundle}", "--model", f"quantized={folder / 'quantized'}")
    flags += ("--store", f"sqlite:///{folder}/store.db")
    with (
        server(*flags) as (cached, _),
        server(*flags, "--cache-mb", 0) as (plain, _),
        httpx.Client(trust_env=False) as http,
    ):

        def ask(url: str, model: str, events: int) -> tuple[float, float]:
            body = {"history": history[:events], "model": model, "exclude_seen": False, "at": times[-1]}
            reply = http.post(f"{url}/recommend", json=body).raise_for_status()
            return 1000 * reply.elapsed.total_seconds(), reply.json()["items"][0]["score"]

        for model in ("float32", "quantized"):
            ask(cached, model, 200)
            taken, scores = np.array([[ask(url, model, n) for url in (cached, plain)] for n in range(201, 261)]).T
            print(
                f"{model}: {np.median(taken[1]):.0f} ms from scratch, {np.median(taken[0]):.0f} ms cached; "
                f"a median of {np.median(taken[1] / taken[0]):.1f}× faster, and {taken[1].sum() / taken[0].sum():.1f}× "
                f"in all; the best score differs by {np.abs(scores[0] - scores[1]).max():.1e} at most",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (encodings, gpt2)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1, user_api="blas"):
        part(Path(scratch))


if __name__ == "__main__":
    main()
