"""What an encoding, a large model and a large catalogue cost, on one thread and on generated logs.

python benchmarks/inference.py encodings|gpt2|million
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from generated import write_log
from harness import NETWORK_ALONE, nownext, server
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import HOUR, now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.windows import Windows
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.exact import ExactRanker
from nownext_core.ranking.ranker import Encoded
from nownext_core.ranking.shortlist import Codes, ShortlistRanker
from nownext_core.util.progress import progress_bar
from nownext_export.index import write_index
from nownext_training.fit.learner import Learner
from nownext_training.hardware import Hardware
from nownext_training.model.inputs import as_tensors
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network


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
                    partial(bundles[turn].ranker.top, windows, [Constraints()] * batch, [10] * batch)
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


def million(folder: Path) -> None:
    """Scoring and top-k for one request. The vectors have one epoch, and recall is on other users than the export's."""
    log = read_log(write_log(folder / "log.csv", 5_000_000, 1_060_000), LogOptions())
    job = plan_job(JobSpec(log, LogOptions(), {"exclude_seen": True, "batch_events": 32_768, "warmup_steps": 5}))
    learner = Learner(initial_network(job), job.data.sequences, Hardware(torch.device("cpu")))
    with progress_bar() as bar:
        task = bar.add_task("Training")
        learner.train_epoch(1, lambda done, total: bar.update(task, completed=done, total=total))
    cases = job.data.split.test.sample(564)
    network, windows = learner.average, job.data.events.windows(cases, job.settings.window)
    files, vectors = write_index(network, windows.of_rows(np.arange(64)), folder), network.items.weight.numpy()
    codes = Codes(np.load(folder / files.centroids), np.load(folder / files.codes))

    def encode(_: Windows) -> Encoded:  # The network's own time is left out.
        return encoded

    rankers = (
        ExactRanker(encode, np.ascontiguousarray(vectors.T)),
        ShortlistRanker(encode, vectors, codes, files.shortlist, 1),
    )
    taken, recalls, hits = [], [], []
    for row in range(64, len(cases)):
        window = windows.of_rows([row])
        encoded, question = Encoded(network(as_tensors(window)).numpy()), (window, [Constraints()], [10])
        with threadpool_limits(1):
            taken.append([milliseconds(partial(ranker.top, *question)) for ranker in rankers])
        exact, found = (dict(ranker.top(*question)[0]) for ranker in rankers)
        recalls.append(len(exact.keys() & found) / 10)
        hits.append(job.data.events.numbers[cases.targets[row]] in exact)
    exact_times, index_times = np.array(taken).T
    print(
        f"{len(vectors):,} items, HR@10 {np.mean(hits):.3f}: exact {np.median(exact_times):.1f} ms, index "
        f"{np.median(index_times):.1f} ms; {np.median(exact_times / index_times):.1f}× faster; "
        f"recall@10 {np.mean(recalls):.3f} with a shortlist of {files.shortlist:,}"
    )


def main() -> None:
    parts = {part.__name__: part for part in (encodings, gpt2, million)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1, user_api="blas"):
        part(Path(scratch))


if __name__ == "__main__":
    main()
