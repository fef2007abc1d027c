"""The papers' protocol, with the validation events learned too. Some published figures count those.

    python benchmarks/papers_refit.py RUN LOG

RUN was trained on LOG with --split leave-one-out, and without an item file or a second stage. A new network learns
every event but each user's last, for as many epochs as were best for the run.
"""

import argparse
from pathlib import Path

import torch

from nownext_core.evaluation.evaluator import figures
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say
from nownext_training.data.known_events import item_numbers
from nownext_training.data.sequences import Sequences
from nownext_training.fit.learner import Learner
from nownext_training.hardware import Hardware
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network
from nownext_training.torch_model import TorchModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("log", type=Path)
    arguments = parser.parse_args()
    record = Run(arguments.run).record()
    if record.card.split != "leave-one-out" or record.card.reranker:
        raise SystemExit("Train the run with --split leave-one-out --stamp event --no-context.")
    options = record.card.log_options
    job = plan_job(JobSpec(read_log(arguments.log, options), options, record.settings.model_dump()))
    log = job.data.log
    split = job.data.split
    learned = split.training.copy()
    learned[split.validation.targets] = True
    sequences = Sequences(log, item_numbers(log, job.data.item_ids), learned, job.settings)
    learner = Learner(initial_network(job), sequences, Hardware(torch.device("cpu")))
    epochs = record.best_epoch().epoch
    for epoch in range(1, epochs + 1):
        say(f"Epoch {epoch} of {epochs}: loss {learner.train_epoch(epoch, lambda *_: None):.3f}")
    ranks = Replay(TorchModel(job.card, job.data.item_ids, learner.average), log).ranks(split.test).ranks
    for name, found in (("The run", record.card.metrics), ("With validation", figures(log, split.test, ranks))):
        print(f"{name}: NDCG@10 {found['ndcg@10']:.4f}, later {found['later']['ndcg@10']:.4f}")


if __name__ == "__main__":
    main()
