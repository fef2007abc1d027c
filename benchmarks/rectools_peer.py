"""RecTools' SASRec or HSTU, judged by our evaluator. It stops on validation, and reports that epoch's test figures.

    python -m venv peer && peer/bin/pip install 'rectools[torch]==0.19.0'
    python benchmarks/rectools_peer.py LOG --peer peer/bin/python --set model=hstu --set lr=0.004

--set takes the arguments of RecTools' models, as JSON. HSTU is given the request time, as RecTools intends.
Its logits are cosines, and need a temperature: --set 'lightning_module_kwargs={"logits_t": 0.1}'.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dense_ranks import leave_out_seen, target_ranks
from nownext_core.data.splits import Cases
from nownext_core.data.times import SECOND
from nownext_core.evaluation.evaluator import figures
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import say
from nownext_training.hardware import Hardware
from nownext_training.setup.job import Job, JobSpec, plan_job

# As in our trainer. Emulated bfloat16 would slow the peer several times over.
PRECISION = "bf16-mixed" if Hardware(torch.device("cpu")).has_bfloat16() else "32-true"
DEFAULTS = {
    **{"model": "sasrec", "n_blocks": 2, "n_heads": 2, "n_factors": 64, "session_max_len": 50},
    **{"lr": 0.004, "dropout_rate": 0.3, "batch_size": 32, "precision": PRECISION, "stock": False},
}


class Epoch(NamedTuple):
    seconds: float
    validation: float  # NDCG@10
    vectors: dict[str, Floats] | None = None


def peer_epochs(job: Job, python: Path, settings: dict[str, Any]) -> Iterator[Epoch]:
    split, seconds = job.data.split, job.data.log.times // SECOND
    cases = Cases(*map(np.concatenate, zip(vars(split.validation).values(), vars(split.test).values(), strict=True)))
    positions = cases.ends[:, None] + np.arange(-settings["session_max_len"], 0)
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            Path(scratch, "log.npz"),
            users=job.data.log.users[split.training],
            items=job.data.events.numbers[split.training],
            times=seconds[split.training],
            item_count=len(job.data.item_ids),
            histories=np.where(positions >= cases.starts[:, None], job.data.events.numbers[positions], -1),
            history_times=seconds[np.maximum(positions, cases.starts[:, None])],
            request_times=seconds[cases.targets],
        )
        command = [python, Path(__file__).parent / "peers" / "rectools_trainer.py", scratch, json.dumps(settings)]
        # Without these, the peer spends much of its time getting memory for its logits from the system.
        allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
        threads = {**os.environ, **allocator, "OMP_NUM_THREADS": str(torch.get_num_threads())}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=threads) as peer:
            for line in peer.stdout:
                vectors = dict(np.load(Path(scratch, "vectors.npz")))
                yield Epoch(float(line), judge(job, vectors, test=False)["ndcg@10"], vectors)
                print(file=peer.stdin, flush=True)
    raise SystemExit("The peer stopped by itself.")


def judge(job: Job, vectors: dict[str, Floats], test: bool) -> dict[str, Any]:
    cases = job.data.split.test if test else job.data.split.validation
    users = vectors["users"][len(job.data.split.validation) if test else 0 :]

    events = job.data.events
    ranks = []
    for start in range(0, len(cases), 128):
        part = slice(start, start + 128)
        scores = users[: len(cases)][part] @ vectors["items"].T
        scores[:, ~vectors["known"]] = -np.inf
        scores[events.history_lengths(cases[part]) == 0] = -np.inf
        if job.settings.exclude_seen:
            leave_out_seen(scores, events, cases[part])
        ranks.append(target_ranks(scores, events.numbers[cases.targets[part]]))
    return figures(job.data.log, cases, np.concatenate(ranks))


def follow(name: str, epochs: Iterator[Epoch], patience: int, limit: int, goal: float = np.inf) -> list[Epoch]:
    seen: list[Epoch] = []
    for epoch in epochs:
        seen.append(epoch)
        say(f"{name}, epoch {len(seen)}: {epoch.seconds:.1f} s, validation NDCG@10 {epoch.validation:.4f}")
        if len(seen) - len(until_best(seen)) >= patience or len(seen) == limit or epoch.validation >= goal:
            break
    return seen


def until_best(epochs: list[Epoch]) -> list[Epoch]:
    return epochs[: int(np.argmax([epoch.validation for epoch in epochs])) + 1]


def peer_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--peer", type=Path, required=True, help="the Python of the peer's environment")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=f"defaults: {DEFAULTS}")
    parser.add_argument("--patience", type=int, default=5)
    parser.add_argument("--peer-epochs", type=int, default=200, help="the most")
    return parser


def peer_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = dict(DEFAULTS)
    for name, _, value in (pair.partition("=") for pair in arguments.set):
        settings[name] = value
        with suppress(ValueError):
            settings[name] = json.loads(value)
    return settings


def report_peer(job: Job, epochs: list[Epoch]) -> None:
    best = until_best(epochs)
    test = judge(job, best[-1].vectors, test=True)
    print(
        f"RecTools: best validation NDCG@10 {best[-1].validation:.4f} in epoch {len(best)} of {len(epochs)}; "
        f"test NDCG@10 {test['ndcg@10']:.4f}, later {test['later']['ndcg@10']:.4f}, HR@10 {test['hr@10']:.4f}",
        flush=True,
    )


def main() -> None:
    arguments = peer_parser(__doc__).parse_args()
    job = plan_job(
        JobSpec(read_log(arguments.log, LogOptions()), LogOptions(), {"split": "leave-one-out", "ties": "ordered"})
    )
    epochs = peer_epochs(job, arguments.peer, peer_settings(arguments))
    report_peer(job, follow("RecTools", epochs, arguments.patience, arguments.peer_epochs))


if __name__ == "__main__":
    main()
