"""The one causal decoder. Training and serving enter by different doors and run the same layers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_training.model.context import RequestContext
from nownext_training.model.encodings import encoding_class
from nownext_training.model.encodings.base import Rotation, Turn, rotate
from nownext_training.model.kv_cache import NO_CACHE, NoCache
from nownext_training.model.positions import Positions, floor_time, serving_positions
from nownext_training.model.repeats import RepeatHead, boost
from nownext_training.model.semantic_items import SemanticItems
from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings


class Predictions(NamedTuple):
    vectors: Tensor  # [batch, query, width]
    pulls: Tensor | None  # [batch, query, key]


class IdItems(nn.Embedding):
    """One vector for each item, as both its input and its output."""

    def user_vectors(self, states: Tensor) -> Tensor:
        return states

    def scores(self, user_vectors: Tensor) -> Tensor:
        return user_vectors @ self.weight.T


Items = IdItems | SemanticItems


class Decoder(nn.Module):
    def __init__(self, settings: Settings, items: int | SemanticIds) -> None:
        """`items` is their count, or their codes."""
        super().__init__()
        self.settings = settings
        self.items = IdItems(items, settings.width) if isinstance(items, int) else SemanticItems(settings, items)
        self.encoding = encoding_class(settings.encoding)(settings)
        self.context = RequestContext(settings) if settings.context else None
        self.input_norm = nn.LayerNorm(settings.width)
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.output_norm = nn.LayerNorm(settings.width)
        self.repeats = RepeatHead(settings) if settings.repeats else None
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(self, items: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor) -> Tensor:
        return self.answer(items, times, lengths, request_times)[0]

    def answer(
        self,
        items: Tensor,
        times: Tensor,
        lengths: Tensor,
        request_times: Tensor,
        *,
        past: NoCache = NO_CACHE,
        inputs: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """What the bundle's graph computes for right-padded windows.

        The user vectors [batch, width]; then, with `repeats`, the boost [batch, length] for each position's item.
        """
        at = serving_positions(times, lengths, request_times)
        causal = at.order[:, None, None, :] <= at.order[:, None, :, None]
        predictions, pulls = self.predict(items, at, causal, lengths - (1 + past.length), past, inputs)
        user_vectors = self.items.user_vectors(predictions[:, 0])
        if pulls is None:
            return (user_vectors,)
        return user_vectors, boost(pulls, items[:, :, None] == items[:, None, :])

    def predict(
        self,
        items: Tensor,
        at: Positions,
        visible: Tensor,
        last: Tensor | None = None,
        past: NoCache = NO_CACHE,
        inputs: Tensor | None = None,
    ) -> Predictions:
        """Each position's prediction, or with `last` that position's alone.

        visible [batch, 1, query, key] says which keys a query may read. `inputs` stand in for the items' own vectors.
        """
        at = self.stamped(at)
        x = self.items(items) if inputs is None else inputs
        for extra in (self.encoding.embedding(at), self.context(at) if self.context else None):
            x = x if extra is None else x + extra
        x = self.dropout(self.input_norm(past.fresh(x, 1)))
        hidden = torch.where(visible, 0.0, -torch.inf)
        layers = zip(self.blocks, self.encoding.rotations(at), self.encoding.biases(at), strict=True)
        for block, rotation, bias in layers:
            mask = past.fresh(hidden if bias is None else hidden + bias, 2)
            if rotation is not None:
                rotation = Rotation(*(Turn(past.fresh(cos, 2), past.fresh(sin, 2)) for cos, sin in rotation))
            events, x = x, block(x, rotation, mask, last if block is self.blocks[-1] else None, past)
        vectors = self.output_norm(x)
        if self.repeats is None:
            return Predictions(vectors, None)

        def asked(part: Tensor) -> Tensor:
            return part if last is None else _at(part, last, 2)

        turns = None if rotation is None else [*map(asked, rotation.query), *rotation.key]
        return Predictions(vectors, self.repeats(vectors, events, turns, asked(mask), past))

    def size(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def stamped(self, at: Positions) -> Positions:
        """Floor every time to the log's resolution, and apply --stamp."""
        step, origin = self.settings.resolution, self.settings.origin
        if at.line is not None and self.settings.stamp == "request":
            return Positions.in_line(at.order, floor_time(at.line, step, origin))
        key_time = floor_time(at.key_time, step, origin)
        query_time = key_time if self.settings.stamp == "event" else floor_time(at.query_time, step, origin)
        return Positions(at.order, key_time, query_time, floor_time(at.first_time, step, origin))


class Block(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.heads, self.groups, self.head_width = settings.heads, settings.groups, width // settings.heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, self.groups * self.head_width)
        self.value = nn.Linear(width, self.groups * self.head_width, bias=False)
        self.output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, settings.feed_forward),
            nn.GELU(),
            nn.Linear(settings.feed_forward, width),
        )
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, x: Tensor, rotation: Rotation | None, mask: Tensor, last: Tensor | None, past: NoCache = NO_CACHE
    ) -> Tensor:
        normed = self.attention_norm(x)
        key, value = self.by_head(self.key(normed)), self.by_head(self.value(normed))
        if last is not None:
            x, normed, mask = _at(x, last, 1), _at(normed, last, 1), _at(mask, last, 2)
        query = self.by_head(self.query(normed))
        if rotation is not None:
            turn = [part if last is None else _at(part, last, 2) for part in rotation.query]
            query, key = rotate(query, *turn), rotate(key, *rotation.key)
        attended = _attend(query, past.joined(key), past.joined(value), mask)
        x = x + self.dropout(self.output(attended.transpose(1, 2).flatten(2)))
        out: Tensor = x + self.dropout(self.feed_forward(x))
        return out

    def by_head(self, x: Tensor) -> Tensor:
        """[batch, length, heads * head_width] to [batch, heads, length, head_width]"""
        return torch.unflatten(x, 2, (x.shape[2] // self.head_width, self.head_width)).transpose(1, 2)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        # The CPU's generator is slow, so each 64-bit draw decides for four numbers.
        draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.p * 2**16) - 2**15
        return x * (kept * (1 / (1 - self.p)))


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    grouped = key.shape[1] < query.shape[1]
    if query.is_cpu and torch.is_autocast_enabled("cpu"):
        # The CPU's fused kernel is three times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            return _attend(query.float(), key.float(), value.float(), mask)
    return functional.scaled_dot_product_attention(query, key, value, mask, enable_gqa=grouped)


def _at(x: Tensor, position: Tensor, dim: int) -> Tensor:
    """Keep one position for each row of the batch along dim, which stays as a dimension of size 1."""
    x = x.expand(position.shape[0], *x.shape[1:])
    shape = [1 if axis == dim else size for axis, size in enumerate(x.shape)]
    return x.gather(dim, position.view(-1, *[1] * (x.dim() - 1)).expand(shape))
