"""LightGBM in place of the ranker, with the same candidates, inputs and examples. `parts.py --lightgbm` runs it."""

import lightgbm
import numpy as np

from nownext_core.model.ranker import STEPS, RankerInputs
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import say
from nownext_training.fit.ranker_examples import Examples

SHARED = {"metric": "ndcg", "eval_at": 10, "learning_rate": 0.1, "feature_fraction": 0.7, "min_data_in_leaf": 100}
CHOICES = [{"objective": "lambdarank", "num_leaves": 63}, {"objective": "rank_xendcg", "num_leaves": 31}]
# Trees get each column of pairs for the last step, for the one before it, and as a decayed sum.
POOLS = np.stack([np.arange(STEPS) == 0, np.arange(STEPS) == 1, 0.75 ** np.arange(STEPS)]).astype(np.float32)


def table(inputs: RankerInputs) -> Floats:
    """Return [blocks, candidates, columns]."""
    blocks, _, _, size = inputs.pairs.shape
    pooled = (POOLS @ inputs.pairs.reshape(blocks, STEPS, -1)).reshape(blocks, -1, size)
    last_step = inputs.steps[np.arange(len(inputs.lengths)), inputs.lengths - 1][inputs.requests]
    columns = inputs.features.swapaxes(0, 1), pooled, last_step[:, :, None].repeat(size, axis=2)
    return np.concatenate(columns, axis=1).swapaxes(1, 2)


def dataset(examples: Examples, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
    """An example has its targets first. They go last here, or ties would make the first tree look best."""
    is_real = np.isfinite(examples.offsets[:, ::-1])
    labels = (examples.hits[:, ::-1][is_real] > 0).astype(int)
    rows = table(examples.inputs())[:, ::-1][is_real]
    return lightgbm.Dataset(rows, labels, group=is_real.sum(axis=1), reference=like)


class Trees:
    """Stands in for a ranker. One user in eight is held out, to choose the settings and the number of trees."""

    def __init__(self, examples: Examples) -> None:
        training = dataset(examples.of(examples.users % 8 > 0))
        held_out = dataset(examples.of(examples.users % 8 == 0), like=training)
        fitted = []
        for choice in CHOICES:
            settings = {**SHARED, **choice, "verbose": -1}
            stop = lightgbm.early_stopping(30, verbose=False)
            trees = lightgbm.train(settings, training, 1000, valid_sets=[held_out], callbacks=[stop])
            figure = trees.best_score["valid_0"]["ndcg@10"]
            say(f"{choice}: {trees.best_iteration} trees, {figure:.4f} on held-out users")
            fitted.append((figure, trees))
        self._trees = max(fitted, key=lambda pair: pair[0])[1]

    def rank(self, inputs: RankerInputs) -> Floats:
        rows = table(inputs)
        return self._trees.predict(rows.reshape(-1, rows.shape[2])).reshape(rows.shape[:2]).astype(np.float32)
