"""The `nownext` command, where each epoch ends after a share of its steps, and the test has 10,000 cases at most.

python benchmarks/part_of_an_epoch.py SHARE train LOG --out RUN
"""

import math
import sys
import time
from unittest.mock import patch

from nownext.cli import main
from nownext_training.data.sequences import Sequences
from nownext_training.fit.learner import Learner

SHARE = float(sys.argv.pop(1))
whole_epoch = Sequences.epoch
train_epoch = Learner.train_epoch


def first_steps(sequences, random):
    batches = whole_epoch(sequences, random)
    batches = batches[: math.ceil(SHARE * len(batches))]
    sequences.events_read = sum(int((ends - starts).sum()) for starts, ends in batches)
    return batches


def timed_epoch(learner, *arguments):
    started = time.process_time()
    loss = train_epoch(learner, *arguments)
    print(f"Steps: {learner.sequences.events_read} events in {time.process_time() - started:.1f} s", flush=True)
    return loss


with (
    patch.object(Sequences, "epoch", first_steps),
    patch.object(Learner, "train_epoch", timed_epoch),
    patch("nownext_core.evaluation.evaluator.MOST_SCORES", 0),
):
    main()
