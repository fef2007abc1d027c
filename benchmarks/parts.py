"""What each part of a model adds. Each line after the first is a ranker alone, without the network.

    python benchmarks/parts.py RUN LOG [--items FILE] [--lightgbm]

RUN was trained on LOG with --no-refit, and with those items. --lightgbm needs that package.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.evaluation.verdict import describe_lift, judge
from nownext_core.logs.items import ItemFile, read_items
from nownext_core.logs.reader import read_log
from nownext_core.model.ranker import STEPS
from nownext_core.util.arrays import Ints
from nownext_training.fit.ranker import fit_ranker
from nownext_training.fit.ranker_examples import replay_training
from nownext_training.fit.second_stage import without_layers
from nownext_training.model.positions import at_position
from nownext_training.model.ranker import Ranker
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.torch_model import TorchModel


class FixedWeights(Ranker):
    """A ranker without attention. A step's weights are learned, but depend only on its place."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.by_place = nn.Parameter(torch.randn(self.weights.out_features, STEPS))

    def attend(self, steps: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor) -> tuple[Tensor, Tensor]:
        last = self.steps(at_position(steps, lengths - 1, 1)[:, 0].T).T
        return self.by_place.sigmoid().expand(len(steps), -1, -1), self.context(last.relu())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--lightgbm", action="store_true")
    arguments = parser.parse_args()
    run = Run(arguments.run)
    record = run.record()
    if record.card.refit:
        raise SystemExit("Train the run with --no-refit.")
    options = record.card.log_options
    items = read_items(arguments.items)[0] if arguments.items else ItemFile()
    job = plan_job(JobSpec(read_log(arguments.log, options), options, record.settings.model_dump(), items))
    model = run.model()
    cases = affordable(job.data.split.test, len(model.item_ids))

    def ranks_of(model: TorchModel) -> Ints:
        alone = replace(model, hidden=np.ones(len(model.item_ids), dtype=bool)).with_sources_of_evidence()
        return Replay(alone, job.data.served).ranks(cases, RequestSettings(k=10, names_type=False)).ranks

    def line(name: str, other: TorchModel) -> None:
        ranks = ranks_of(other)
        lift = describe_lift(judge(job.data.log.users[cases.targets], ours, {name: ranks}))
        print(f"{name}: NDCG@10 {summarise(ranks)['ndcg@10']:.4f}. The ranker against it: {lift}", flush=True)

    print(f"The whole model: NDCG@10 {record.card.metrics['ndcg@10']:.4f}")
    ours = ranks_of(model)
    print(f"The ranker: NDCG@10 {summarise(ours)['ndcg@10']:.4f}", flush=True)

    examples = replay_training(job, model)
    with patch("nownext_training.fit.ranker.Ranker", FixedWeights):
        line("Fixed weights", replace(model, ranker=fit_ranker(examples, job.settings)))
    if arguments.lightgbm:
        from lightgbm_peer import Trees

        line("LightGBM", replace(model, ranker=Trees(examples)))

    job = replace(job, settings=job.settings.model_copy(update={"encoding": "index-rope", "context": False}))
    blind = without_layers(job, model, run.content())
    line("Order alone", replace(blind, ranker=fit_ranker(replay_training(job, blind), job.settings)))


if __name__ == "__main__":
    main()
