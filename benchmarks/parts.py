"""What each part of a model adds. The run's network stays, and its second stage is fitted anew for each line.

    python benchmarks/parts.py RUN LOG [--items FILE]

RUN was trained on LOG with --no-refit, and with those items.
"""

from dataclasses import replace

import numpy as np

from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay
from nownext_core.model.windows import Windows
from nownext_core.util.arrays import Floats
from nownext_training.fit.second_stage import fit_second_stage
from nownext_training.torch_model import TorchModel
from trained_run import run_and_job


def main() -> None:
    run, job = run_and_job(__doc__)
    record = run.record()
    trained = run.model()
    content = run.content()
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
