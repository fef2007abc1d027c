"""Making the training process of `nownext up` train a tiny model, and pause when a test says so."""

import os
import sys
import time
from pathlib import Path

_QUICK = """
import sys
if "--multiprocessing-fork" in sys.orig_argv:
    from support.quick_training import patch
    patch({graphs!r}, {pause!r})
"""
_LITTLE_NICENESS = """
import sys
if "up" in sys.orig_argv:
    from nownext.retraining import background
    background._NICENESS = 1  # Or other tests would starve it.
"""


def with_startup_code(folder, code):
    """Return the environment of a process that runs this code first, as do the processes that it starts."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


def with_little_niceness(folder):
    return with_startup_code(folder, _LITTLE_NICENESS)


def quick_training(folder, graphs, pause):
    """Return such an environment. No epoch begins while the file `pause` exists."""
    return with_startup_code(folder, _LITTLE_NICENESS + _QUICK.format(graphs=str(graphs), pause=str(pause)))


def patch(graphs, pause):
    import torch

    from nownext_core.evaluation import baselines
    from nownext_training.fit.learner import Learner
    from nownext_training.setup.planning import NETWORK_ALONE, PRESETS
    from support.graphs import tracing_once

    PRESETS["small"] = PRESETS["tiny"] | NETWORK_ALONE | {"layers": 1}
    torch.onnx.export = tracing_once(Path(graphs))
    baselines._VALIDATION_REQUESTS = 400
    train_epoch = Learner.train_epoch

    def after_the_pause(*arguments):
        while Path(pause).exists():
            time.sleep(0.1)
        return train_epoch(*arguments)

    Learner.train_epoch = after_the_pause
