"""What each part of a model adds. The run's network stays, and its second stage is fitted anew for each line.

    python benchmarks/parts.py RUN LOG [--items FILE]

RUN was trained on LOG with --no-refit, and with those items.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.items import ItemFile, read_items
from nownext_core.logs.reader import read_log
from nownext_core.model.windows import Windows
from nownext_core.util.arrays import Floats
from nownext_training.fit.second_stage import fit_second_stage
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.torch_model import TorchModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--items", type=Path)
    arguments = parser.parse_args()
    run = Run(arguments.run)
    record, trained, content = run.record(), run.model(), run.content()
    options, items = record.card.log_options, read_items(arguments.items)[0] if arguments.items else ItemFile()
    job = plan_job(JobSpec(read_log(arguments.log, options), options, record.settings.model_dump(), items))
    if record.card.refit:
        raise SystemExit("Train the run with --no-refit.")
    network = replace(trained, card=job.card, reranker=None)
    popularity = np.array(run.vocabulary().popularity + [0] * len(content.untrained_ids), dtype=np.float32)
    popularity = np.log1p(10 * popularity)

    class Popularity(TorchModel):
        def scores(self, windows: Windows) -> Floats:
            return np.tile(popularity, (len(windows.lengths), 1))

    def line(name: str, model: TorchModel) -> None:
        cases = affordable(job.data.split.test, len(model.item_ids))
        ranks = Replay(model, job.data.log).ranks(cases).ranks
        print(f"{name}: NDCG@10 {summarise(ranks)['ndcg@10']:.4f}", flush=True)

    print(f"Everything: NDCG@10 {record.card.metrics['ndcg@10']:.4f}")
    line("The network alone", network)
    line("Without the network", fit_second_stage(job, Popularity(**vars(network)), content))
    for part in ("trends", "habits", "attributes"):
        if getattr(job.settings, part):
            without = replace(job, settings=job.settings.model_copy(update={part: False}))
            kept = content._replace(attributes=None) if part == "attributes" else content
            line(f"Without {part} in the second stage", fit_second_stage(without, network, kept))


if __name__ == "__main__":
    main()
