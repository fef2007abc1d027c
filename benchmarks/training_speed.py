"""Training beside RecTools' SASRec, with the same size, loss and threads, judged by one evaluator.

    python benchmarks/training_speed.py LOG --peer peer/bin/python

Times are of training epochs alone. The peer's epoch is timed as it ships. The epochs that it needs are counted in
a quicker run with the same loss, which skips padding.
rectools_peer.py says how to install and tune it.
"""

import time
from collections.abc import Iterator
from statistics import median

import torch

from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.fit.learner import Learner
from nownext_training.hardware import Hardware
from nownext_training.setup.job import Job, JobSpec, plan_job
from nownext_training.setup.weights import initial_network
from nownext_training.torch_model import TorchModel
from rectools_peer import Epoch, follow, peer_epochs, peer_parser, peer_settings, report_peer, until_best


def our_epochs(job: Job) -> Iterator[Epoch]:
    learner = Learner(initial_network(job), job.data.sequences, Hardware(torch.device("cpu")))
    model = TorchModel(job.card, job.data.item_ids, learner.average, hidden=job.data.late)
    for epoch in range(1, job.settings.epochs + 1):
        started = time.perf_counter()
        learner.train_epoch(epoch, lambda *_: None)
        seconds = time.perf_counter() - started
        yield Epoch(
            seconds,
            summarise(Replay(model, job.data.log).ranks(job.data.split.validation, RequestSettings(k=10)).ranks)[
                "ndcg@10"
            ],
        )


def main() -> None:
    parser = peer_parser(__doc__)
    parser.add_argument("--peer-best", type=float, nargs=2, metavar=("EPOCH", "NDCG"), help="from rectools_peer.py")
    parser.add_argument("--timed", type=int, default=1, help="how many of the peer's epochs to time")
    arguments = parser.parse_args()
    log, theirs = read_log(arguments.log, LogOptions()), peer_settings(arguments)
    same = {
        **{"layers": theirs["n_blocks"], "heads": theirs["n_heads"], "window": theirs["session_max_len"]},
        **{"width": theirs["n_factors"], "feed_forward": theirs["n_factors"], "loss": "full"},
        **{"ties": "ordered", "repeats": False},
    }
    jobs = {
        name: plan_job(JobSpec(log, LogOptions(), {**same, "split": "leave-one-out", "encoding": name}))
        for name in ("torope-split-dim", "index-ape")
    }
    job = jobs["index-ape"]
    if arguments.peer_best:
        needed, goal = arguments.peer_best
    else:
        peer = follow("RecTools", peer_epochs(job, arguments.peer, theirs), arguments.patience, arguments.peer_epochs)
        report_peer(job, peer)
        needed, goal = len(until_best(peer)), until_best(peer)[-1].validation
    stock = peer_epochs(job, arguments.peer, theirs | {"stock": True})
    peer_epoch = median(epoch.seconds for epoch in follow("Stock", stock, arguments.timed, arguments.timed))
    peer_total = peer_epoch * needed
    print(f"RecTools: {peer_epoch:.1f} s an epoch, and so {peer_total:.0f} s to its best")
    for name, job in jobs.items():
        epochs = follow(name, our_epochs(job), job.settings.patience, job.settings.epochs, goal)
        each, total = median(epoch.seconds for epoch in epochs), sum(epoch.seconds for epoch in epochs)
        reached = f"reached in epoch {len(epochs)}, {total:.0f} s, {peer_total / total:.1f}× sooner"
        missed = f"not reached; best {until_best(epochs)[-1].validation:.4f}"
        outcome = reached if epochs[-1].validation >= goal else missed
        print(f"{name}: {each:.1f} s an epoch, {peer_epoch / each:.1f}× faster; {outcome}", flush=True)


if __name__ == "__main__":
    main()
