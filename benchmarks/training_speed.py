"""Training beside RecTools' SASRec, with the same size, loss and threads, judged by one evaluator.

    python -m venv peer && peer/bin/pip install 'rectools[torch]==0.19.0'
    python benchmarks/training_speed.py LOG --peer peer/bin/python

Times are of training epochs alone. The peer trains until `--patience` epochs bring no better validation
NDCG@10.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import torch

from nownext_core.arrays import Floats
from nownext_core.evaluation import model_ranks, rank_cases
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.metrics import summarise
from nownext_core.progress import say
from nownext_core.splits import Cases
from nownext_training.hardware import Hardware
from nownext_training.job import Job, Request
from nownext_training.learner import Learner
from nownext_training.planning import PRESETS
from nownext_training.run import TorchModel

Epoch = tuple[float, float]  # Seconds, and validation NDCG@10.


def our_epochs(job: Job) -> Iterator[Epoch]:
    learner = Learner(job.new_network(), job.sequences, Hardware(torch.device("cpu")))
    model = TorchModel(job.card, job.item_ids, learner.average)
    for epoch in range(1, job.settings.epochs + 1):
        started = time.perf_counter()
        learner.train_epoch(epoch, lambda *_: None)
        seconds = time.perf_counter() - started
        yield seconds, summarise(model_ranks(model, job.events, job.split.validation))["ndcg@10"]


def peer_epochs(job: Job, python: Path, tuning: dict[str, object]) -> Iterator[Epoch]:
    ours, cases, training = job.settings, job.split.validation, job.split.training
    positions = cases.ends[:, None] + np.arange(-ours.window, 0)
    settings = {
        "n_blocks": ours.layers,
        "n_heads": ours.heads,
        "n_factors": ours.width,
        "session_max_len": ours.window,
        **tuning,
    }
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            Path(scratch, "log.npz"),
            users=job.log.users[training],
            items=job.events.numbers[training],
            item_count=len(job.item_ids),
            histories=np.where(positions >= cases.starts[:, None], job.events.numbers[positions], -1),
        )
        command = [python, Path(__file__).parent / "peers" / "rectools_sasrec.py", scratch, json.dumps(settings)]
        # Without these, the peer spends much of its time getting memory for its logits from the system.
        allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
        threads = {**os.environ, **allocator, "OMP_NUM_THREADS": str(torch.get_num_threads())}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=threads) as peer:
            for line in peer.stdout:
                yield float(line), judge(job, dict(np.load(Path(scratch, "vectors.npz"))))
                print(file=peer.stdin, flush=True)
    raise SystemExit("The peer stopped by itself.")


def judge(job: Job, vectors: dict[str, Floats]) -> float:
    cases = job.split.validation

    def score(batch: Cases) -> Floats:
        scores = vectors["users"][np.searchsorted(cases.targets, batch.targets)] @ vectors["items"].T
        return np.where(vectors["known"], scores, -np.inf)

    return summarise(rank_cases(job.events, cases, score, job.settings.exclude_seen))["ndcg@10"]


def follow(name: str, epochs: Iterator[Epoch], patience: int, limit: int, goal: float = np.inf) -> list[Epoch]:
    seen: list[Epoch] = []
    for seconds, quality in epochs:
        seen.append((seconds, quality))
        say(f"{name}, epoch {len(seen)}: {seconds:.1f} s, validation NDCG@10 {quality:.4f}")
        if len(seen) - len(until_best(seen)) >= patience or len(seen) == limit or quality >= goal:
            break
    return seen


def until_best(epochs: list[Epoch]) -> list[Epoch]:
    return epochs[: int(np.argmax([quality for _, quality in epochs])) + 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--peer", type=Path, required=True, help="the Python of the peer's environment")
    parser.add_argument("--lr", type=float, default=0.004, help="the peer's")
    parser.add_argument("--batch-size", type=int, default=32, help="the peer's")
    parser.add_argument("--precision", default="bf16-mixed", help="the peer's, as Lightning names it")
    parser.add_argument("--dropout", type=float, default=0.3, help="the peer's")
    parser.add_argument("--window", type=int, default=50)
    parser.add_argument("--patience", type=int, default=5)
    parser.add_argument("--peer-epochs", type=int, default=200, help="the most")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    log = read_log(arguments.log, LogOptions())
    same = {**PRESETS["sasrec"], "window": arguments.window, "loss": "full", "ties": "ordered"}
    jobs = {
        f"{encoding}, {precision}": Job(
            Request(log, LogOptions(), {**same, "encoding": encoding, "precision": precision})
        )
        for encoding, precision in (("torope-split-dim", "auto"), ("index-ape", "auto"), ("index-ape", "float32"))
    }
    tuning = {"lr": arguments.lr, "dropout_rate": arguments.dropout, "batch_size": arguments.batch_size}
    tuning["precision"] = arguments.precision
    peer = follow(
        "RecTools",
        peer_epochs(jobs["index-ape, auto"], arguments.peer, tuning),
        arguments.patience,
        arguments.peer_epochs,
    )
    goal, peer_total = until_best(peer)[-1][1], sum(seconds for seconds, _ in until_best(peer))
    peer_epoch = median(seconds for seconds, _ in peer)
    print(
        f"RecTools: {peer_epoch:.1f} s an epoch; "
        f"best NDCG@10 {goal:.4f} in epoch {len(until_best(peer))}, {peer_total:.0f} s"
    )
    for name, job in jobs.items():
        epochs = follow(name, our_epochs(job), job.settings.patience, job.settings.epochs, goal)
        epoch, total = median(seconds for seconds, _ in epochs), sum(seconds for seconds, _ in epochs)
        reached = f"reached in epoch {len(epochs)}, {total:.0f} s, {peer_total / total:.1f}× sooner"
        outcome = reached if epochs[-1][1] >= goal else f"not reached; best {until_best(epochs)[-1][1]:.4f}"
        print(f"{name}: {epoch:.1f} s an epoch, {peer_epoch / epoch:.1f}× faster; {outcome}", flush=True)


if __name__ == "__main__":
    main()
