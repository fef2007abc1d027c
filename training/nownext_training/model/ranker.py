"""The ranker: attention over a history's newest steps says how much the evidence from each one counts.

It reads no item id, so it can learn from every event, and rank an item that it has never seen.
"""

from typing import Self

import torch
from torch import Tensor, nn

from nownext_core.data.times import MINUTE, WEEK
from nownext_core.model.ranker import PAIR_UNIT, STEPS, RankerInputs
from nownext_core.util.arrays import Floats
from nownext_training.model.encodings import encoding_class
from nownext_training.model.network import Block
from nownext_training.model.positions import at_position, serving_positions, stamped
from nownext_training.settings import Settings

_WEIGHT_SETS = 4
_WIDTHS = 48, 24
_LEAST_SPREAD = 0.05  # A nearly constant column would get weights so large that rounding changes scores.


def ranker_settings(settings: Settings) -> Settings:
    """Return a run's settings, with the ranker's shape. Its periods suit gaps. The network has the calendar's."""
    shortest = max(4 * settings.resolution, 2 * MINUTE)
    shape = {"window": STEPS, "layers": 1, "width": 32, "heads": 2, "kv_heads": None, "feed_forward": 64}
    periods = {"bank": "range", "min_wavelength": shortest, "max_wavelength": max(8 * WEEK, 1000 * shortest)}
    own = settings.model_copy(update={**shape, **periods, "dropout": 0.0, "local_time": False})
    return own.model_copy(update=encoding_class(settings.encoding).preferred_settings(own))


class Standardised(nn.Module):
    """A linear layer on columns that are scaled, and kept within the range that training saw."""

    bounds: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, columns: int, width: int) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.zeros(2, columns))
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))
        self.linear = nn.Linear(columns, width)

    def fit(self, rows: Tensor) -> None:
        """Take [examples, rows, columns]."""
        sample = rows[:: max(len(rows) // 10_000, 1)].flatten(0, 1).float()
        self.bounds = torch.stack([sample.amin(0), sample.amax(0)])
        self.mean = sample.mean(0)
        self.scale = 1 / torch.maximum(sample.std(0), (self.bounds[1] - self.bounds[0]) / 6).clamp(min=_LEAST_SPREAD)

    def forward(self, x: Tensor) -> Tensor:
        """Take [columns, rows], and return [width, rows]."""
        # Scaling the weights costs the graph nothing, where scaling the rows would.
        weight = self.linear.weight * self.scale
        bias = self.linear.bias - weight @ self.mean
        return torch.addmm(bias[:, None], weight, x.maximum(self.bounds[0, :, None]).minimum(self.bounds[1, :, None]))


class Ranker(nn.Module):
    """Scores candidates, from RankerInputs as tensors."""

    def __init__(self, settings: Settings, step_columns: int, feature_columns: int, pair_columns: int) -> None:
        """`settings` are the run's."""
        super().__init__()
        self.settings = settings = ranker_settings(settings)
        self.pair_columns = pair_columns
        self.encoding = encoding_class(settings.encoding)(settings)
        for module in self.encoding.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
        self.steps = Standardised(step_columns, settings.width)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.width)
        self.weights = nn.Linear(settings.width, _WEIGHT_SETS)
        self.context = nn.Linear(settings.width, _WIDTHS[0], bias=False)
        self.features = Standardised(feature_columns, _WIDTHS[0])
        self.pairs = nn.Linear(pair_columns * _WEIGHT_SETS, _WIDTHS[0], bias=False)
        self.second = nn.Linear(*_WIDTHS)
        self.last = nn.Linear(_WIDTHS[1], 1, bias=False)

    @classmethod
    def with_weights(cls, settings: Settings, weights: dict[str, Tensor]) -> Self:
        pair_columns = weights["pairs.weight"].shape[1] // _WEIGHT_SETS
        with torch.random.fork_rng(devices=[]):
            ranker = cls(settings, len(weights["steps.mean"]), len(weights["features.mean"]), pair_columns)
        ranker.load_state_dict(weights)
        return ranker.eval().requires_grad_(False)

    @torch.inference_mode()
    def rank(self, inputs: RankerInputs) -> Floats:
        scores: Floats = self(*map(torch.from_numpy, inputs)).numpy()
        return scores

    def forward(
        self,
        steps: Tensor,
        times: Tensor,
        lengths: Tensor,
        request_times: Tensor,
        requests: Tensor,
        features: Tensor,
        pairs: Tensor,
    ) -> Tensor:
        weights, context = self.attend(steps, times, lengths, request_times)
        # Candidates are on the last axis throughout, because a short one makes every operation slow.
        _, blocks, size = features.shape
        pooled = (weights.index_select(0, requests) / PAIR_UNIT) @ pairs.flatten(2).float()
        pooled = pooled.reshape(blocks, -1, size).transpose(0, 1).flatten(1)
        hidden = torch.addmm(self.features(features.flatten(1)), self.pairs.weight, pooled)
        hidden = hidden.reshape(-1, blocks, size) + context.index_select(0, requests).T.contiguous()[:, :, None]
        hidden = torch.addmm(self.second.bias[:, None], self.second.weight, hidden.flatten(1).relu()).relu()
        return (self.last.weight @ hidden).reshape(blocks, size)

    def attend(self, steps: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights [requests, sets, steps], newest step first, and what the last step says of the request.

        Keys and queries have the network's times. All steps precede the request, so each may read every other.
        """
        at = stamped(serving_positions(times, lengths, request_times), self.settings)
        x = self.steps(steps.flatten(0, 1).T).T.reshape(-1, STEPS, self.settings.width)
        if (embedding := self.encoding.embedding(at)) is not None:
            x = x + embedding
        hidden = torch.where(at.order < lengths[:, None], 0.0, -torch.inf)[:, None, None].expand(-1, 1, STEPS, STEPS)
        for block, rotation, bias in zip(
            self.blocks, self.encoding.rotations(at), self.encoding.biases(at), strict=True
        ):
            x = block(x, rotation, hidden if bias is None else hidden + bias, None)
        x = self.norm(x)
        # The pairs of padding are zero, so its weights do not matter.
        newest_first = (lengths[:, None] - 1 - at.order).clamp(min=0)[:, :, None].expand(-1, -1, _WEIGHT_SETS)
        weights = self.weights(x).sigmoid().gather(1, newest_first)
        return weights.transpose(1, 2), self.context(at_position(x, lengths - 1, 1)[:, 0])
