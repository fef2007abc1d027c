"""Checking that a bundle gives PyTorch's answers."""

from collections.abc import Iterator

import numpy as np
import torch

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import DAY, HOUR
from nownext_core.errors import NownextError
from nownext_core.model.schema import REQUEST_TIMES
from nownext_core.model.windows import Windows
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder

TOLERANCE = 1e-4


def check_parity(network: Decoder, bundle: Bundle, sample: Windows) -> float:
    """The largest difference in any output."""
    differences = []
    for windows in _variations(sample):
        with torch.inference_mode():
            expected = network.answer(as_tensors(windows))
        user_vectors, repeat_scores = bundle.encoder.encode(windows)
        differences.append(np.abs(user_vectors - expected[0].numpy()).max())
        real = np.arange(windows.items.shape[1]) < windows.lengths[:, None]
        if repeat_scores is not None:
            differences.append(np.abs(repeat_scores - expected[1].numpy())[real].max())
    worst = float(np.max(differences))
    if not worst <= TOLERANCE:
        raise NownextError(
            f"The exported graph differs from PyTorch by {worst:.2g}, over the limit of {TOLERANCE:g}, "
            "so no bundle was written. Check that torch and onnxruntime have the versions that nownext asks for."
        )
    return worst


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
