"""LightGBM in place of the second stage's layers, on the same candidates, features and examples. It needs lightgbm.

    python benchmarks/lightgbm_peer.py RUN LOG [--items FILE]

RUN was trained on LOG with --no-refit, and with those items.
One user in eight is held out, to choose the settings and the number of trees.
"""

from itertools import product

import lightgbm
import numpy as np

from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.evaluation.verdict import describe_lift, judge
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import say
from nownext_training.fit.examples import Example, collect_examples, untrained_cases
from trained_run import run_and_job

SHARED = {"metric": "ndcg", "eval_at": 10, "learning_rate": 0.07, "feature_fraction": 0.7, "min_data_in_leaf": 100}
CHOICES = [
    {"objective": objective, "num_leaves": leaves}
    for objective, leaves in product(("lambdarank", "rank_xendcg"), (15, 63))
]


def dataset(examples: list[Example], like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
    features = np.concatenate([np.column_stack([example.features, example.is_own]) for example in examples])
    labels = np.concatenate([example.hits > 0 for example in examples]).astype(int)
    return lightgbm.Dataset(features, labels, group=[len(example.hits) for example in examples], reference=like)


def fit(examples: list[Example]) -> lightgbm.Booster:
    training = dataset([example for example in examples if example.user % 8])
    held_out = dataset([example for example in examples if not example.user % 8], like=training)
    fitted = []
    for choice in CHOICES:
        settings = {**SHARED, **choice, "verbose": -1}
        stop = lightgbm.early_stopping(40, verbose=False)
        trees = lightgbm.train(settings, training, 1000, valid_sets=[held_out], callbacks=[stop])
        figure = trees.best_score["valid_0"]["ndcg@10"]
        say(f"{choice}: {trees.best_iteration} trees, {figure:.4f} on held-out users")
        fitted.append((figure, trees))
    return max(fitted, key=lambda pair: pair[0])[1]


def main() -> None:
    run, job = run_and_job(__doc__)
    model = run.model()
    cases = affordable(job.data.split.test, len(model.item_ids))
    replay = Replay(model, job.data.packed)
    ours = replay.ranks(cases, RequestSettings(names_type=False)).ranks

    trees = fit(collect_examples(job, model, untrained_cases(job)))

    def corrections(features: Floats, is_own: Bools) -> Floats:
        base_scores = features[0]  # The pipeline adds them again.
        return (trees.predict(np.column_stack([features.T, is_own])) - base_scores).astype(np.float32)

    model.reranker.corrections = corrections
    theirs = replay.ranks(cases, RequestSettings(names_type=False)).ranks
    print(f"NDCG@10: nownext {summarise(ours)['ndcg@10']:.4f}, LightGBM {summarise(theirs)['ndcg@10']:.4f}")
    print(describe_lift(judge(job.data.log.users[cases.targets], ours, {"LightGBM": theirs})))


if __name__ == "__main__":
    main()
