"""What a time-aware rotary encoding adds to a training step, over index-rope. Context is off in all.

    python benchmarks/training_step.py LOG

The encodings take turns on the same batches, and the figure is the median of the ratios.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.fit.learner import Learner
from nownext_training.hardware import Hardware
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network

ROTARY = ("index-rope", "time-rope", "torope-early", "torope-split-dim", "torope-split-head", "torope-split-layer")
ROTARY += ("torope-split-kv", "rote", "rote-timestamp")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    log, cpu = read_log(parser.parse_args().log, LogOptions()), torch.device("cpu")
    learners = []
    for encoding in ROTARY:
        job = plan_job(JobSpec(log, LogOptions(), {"encoding": encoding, "context": False, "heads": 4}))
        learners.append(Learner(initial_network(job), job.data.sequences, Hardware(cpu)))
    random, seconds = np.random.default_rng(0), []
    for starts, ends in job.data.sequences.epoch(random)[:40]:
        batch, row = job.data.sequences.batch(starts, ends, random, cpu), np.zeros(len(learners))
        for turn in random.permutation(len(learners)):
            started = time.perf_counter()
            learners[turn].step(batch, 1 / len(batch.targets))
            row[turn] = time.perf_counter() - started
        seconds.append(row / row[0])
    for encoding, ratio in zip(ROTARY[1:], np.median(seconds, axis=0)[1:], strict=True):
        print(f"{encoding:20} {ratio - 1:+.1%}")


if __name__ == "__main__":
    main()
