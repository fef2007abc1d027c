"""Scoring and top k for one request among a million items: the index beside exact scoring, on one thread.

    python benchmarks/million.py FOLDER

It first trains on a generated log, for about 15 minutes, and keeps the vectors in FOLDER. The index is fitted to other
users than those that are measured.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from generated import write_log
from inference import milliseconds
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.index import Codes, Groups
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.shortlist import ShortlistRetriever
from nownext_core.util.progress import progress_bar
from nownext_export.index import index_for
from nownext_training.fit.learner import Learner
from nownext_training.hardware import Hardware
from nownext_training.model.inputs import as_tensors
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network

QUICK = {"layers": 1, "window": 20, "batch_events": 16_384, "context": False, "negatives": 1024, "dropout": 0.0}
EPOCHS, FOR_THE_INDEX, MEASURED = 3, 64, 500


def train(folder: Path) -> None:
    log = read_log(write_log(folder / "log.csv", 5_000_000, 1_300_000, skew=3), LogOptions())
    job = plan_job(
        JobSpec(log, LogOptions(), {"split": "leave-one-out", "exclude_seen": False, "repeats": False, **QUICK})
    )
    learner = Learner(initial_network(job), job.data.sequences, Hardware(torch.device("cpu")))
    with progress_bar() as bar:
        for epoch in range(1, EPOCHS + 1):
            task = bar.add_task(f"Epoch {epoch} of {EPOCHS}")
            learner.train_epoch(epoch, lambda done, total, task=task: bar.update(task, completed=done, total=total))
    cases, network = job.data.split.test.sample(2000), learner.average
    np.savez(
        folder / "vectors.npz",
        items=network.items.weight.numpy(),
        users=network(as_tensors(job.data.events.windows(cases, job.settings.window))).numpy(),
        targets=job.data.events.numbers[cases.targets],
        popular=np.argsort(-np.bincount(job.data.sequences.items))[:10],
    )


def measure(folder: Path) -> None:
    items, users, targets, popular = np.load(folder / "vectors.npz").values()
    files = index_for(items, users[:FOR_THE_INDEX], folder)
    codes = Codes(np.load(folder / files.centroids), np.load(folder / files.codes))
    about = files.groups
    groups = about and Groups(np.load(folder / about.centres), np.load(folder / about.of_items), about.read)

    def encode(window: Windows) -> Encoded:  # The network's own time is left out.
        return Encoded(users[window.items[0]])

    exact = ExactRetriever(encode, np.ascontiguousarray(items.T))
    retrievers = exact, ShortlistRetriever(encode, items, codes, files.shortlist, 1, groups)
    windows = [Windows({"items": np.array([[user]])}, np.ones(1, np.int64), {}) for user in range(len(users))]
    random = np.random.default_rng(0)
    filters = {"No filter": None, "A filter that keeps a random tenth": random.random(len(items)) >= 0.1}
    if groups:  # Like a category, which may be far from what the user likes.
        filters["One that keeps a tenth of the groups"] = (random.random(len(groups.centres)) >= 0.1)[groups.of_items]
    for name, blocked in filters.items():
        taken, recalls = [], []
        for window in windows[FOR_THE_INDEX:][:MEASURED]:
            question = window, [Constraints(blocked)], [10]
            with threadpool_limits(1):
                taken.append([milliseconds(partial(retriever.top, *question)) for retriever in retrievers])
            best, found = (dict(retriever.top(*question)[0]) for retriever in retrievers)
            recalls.append(len(best.keys() & found) / 10)
        slow, quick = np.array(taken).T
        print(
            f"{name}: exact {np.median(slow):.1f} ms, index {np.median(quick):.2f} ms; {np.median(slow / quick):.1f}× "
            f"faster, and {slow.sum() / quick.sum():.1f}× in all; recall@10 {np.mean(recalls):.3f}",
            flush=True,
        )
    lists = (dict(exact.top(window, [Constraints()], [10])[0]) for window in windows)
    hits = np.mean([target in best for target, best in zip(targets.tolist(), lists, strict=True)])
    print(f"{len(items):,} items; HR@10 is {hits:.3f}, and popularity's {np.isin(targets, popular).mean():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "vectors.npz").exists():
        train(folder)
    measure(folder)


if __name__ == "__main__":
    main()
