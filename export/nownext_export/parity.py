"""Checking that a bundle gives PyTorch's answers."""

from collections.abc import Iterator

import numpy as np
import torch

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import DAY, HOUR
from nownext_core.errors import NownextError
from nownext_core.model.ranker import PAIR_UNIT, STEPS, RankerInputs
from nownext_core.model.schema import REQUEST_TIMES, TIMES
from nownext_core.model.windows import Windows
from nownext_core.recommend.features.pairs import BLOCK
from nownext_core.util.arrays import Floats
from nownext_training.model.inputs import as_tensors
from nownext_training.model.ranker import Ranker
from nownext_training.torch_model import TorchModel

TOLERANCE = 1e-4


def check_parity(model: TorchModel, bundle: Bundle, sample: Windows) -> float:
    """The largest difference in any output."""
    differences = []
    for windows in _variations(sample):
        with torch.inference_mode():
            expected = model.network.answer(as_tensors(windows))
        user_vectors, repeat_scores = bundle.encoder.encode(windows)
        differences.append(np.abs(user_vectors - expected[0].numpy()).max())
        real = np.arange(windows.items.shape[1]) < windows.lengths[:, None]
        if repeat_scores is not None:
            differences.append(np.abs(repeat_scores - expected[1].numpy())[real].max())
        if model.ranker and bundle.reranker and bundle.reranker.rank:
            inputs = made_up_inputs(model.ranker, windows)
            scores = model.ranker.rank(inputs)
            # Random inputs can give scores in the hundreds, so these count in relation to the largest.
            differences.append(np.abs(bundle.reranker.rank(inputs) - scores).max() / max(np.abs(scores).max(), 1))
    worst = float(np.max(differences))
    if not worst <= TOLERANCE:
        raise NownextError(
            f"The exported graph differs from PyTorch by {worst:.2g}, over the limit of {TOLERANCE:g}, "
            "so no bundle was written. Check that torch and onnxruntime have the versions that nownext asks for."
        )
    return worst


def made_up_inputs(ranker: Ranker, windows: Windows) -> RankerInputs:
    """Return inputs with the windows' times, and random values in the range that the ranker knows."""
    random = np.random.default_rng(0)
    lengths = np.minimum(windows.lengths, STEPS)
    times = np.take_along_axis(windows.events[TIMES], np.minimum(np.arange(STEPS), lengths[:, None] - 1), axis=1)
    requests = np.append(np.arange(len(lengths)), 0)

    def values(bounds: torch.Tensor, *shape: int) -> Floats:
        low, high = bounds.numpy()
        return np.asarray(random.uniform(low, high, (*shape, len(low))), dtype=np.float32)

    return RankerInputs(
        steps=values(ranker.steps.bounds, len(lengths), STEPS),
        times=times,
        lengths=lengths,
        request_times=windows.requests[REQUEST_TIMES],
        requests=requests,
        features=values(ranker.features.bounds, len(requests), BLOCK).transpose(2, 0, 1).copy(),
        pairs=random.integers(PAIR_UNIT, size=(len(requests), STEPS, ranker.pair_columns, BLOCK), dtype=np.uint8),
    )


def _variations(sample: Windows) -> Iterator[Windows]:
    """The sample in several batch sizes and lengths, asked on time and much later."""
    for rows, length, delay in (
        (slice(None), sample.items.shape[1], 0),
        (slice(-2, None), sample.items.shape[1], HOUR),  # A cache has these.
        (slice(7), 5, 400 * DAY + 7 * HOUR),
        (slice(1), 1, HOUR),
    ):
        windows = sample.of_rows(rows, length)
        windows.requests[REQUEST_TIMES] = windows.requests[REQUEST_TIMES] + delay
        yield windows
