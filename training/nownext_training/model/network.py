"""The causal decoder. Training calls `predict`, and the exported graph calls `answer`. Both run the same layers."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_core.model.schema import ITEMS, LENGTHS, OFFSETS, REQUEST, REQUEST_TIMES, TIMES
from nownext_training.content.attributes import Attributes
from nownext_training.model.attribute_items import AttributeItems
from nownext_training.model.context import RequestContext
from nownext_training.model.encodings import encoding_class
from nownext_training.model.encodings.base import Rotation, Turn, rotate
from nownext_training.model.inputs import CategoryEmbeddings, Inputs, by_position
from nownext_training.model.kv_cache import NO_CACHE, NoCache
from nownext_training.model.positions import Positions, at_position, serving_positions, stamped
from nownext_training.model.repeats import RepeatHead, repeat_score
from nownext_training.model.semantic_items import SemanticItems
from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings


class Predictions(NamedTuple):
    """What each query predicts of the next item."""

    vectors: Tensor  # [batch, query, width]
    repeat_logits: Tensor | None  # [batch, query, key]


class IdItems(nn.Embedding):
    """One vector for each item, as both its input and its output."""

    def user_vectors(self, states: Tensor) -> Tensor:
        return states


Items = IdItems | AttributeItems | SemanticItems


class Decoder(nn.Module):
    """A causal transformer over a user's events, which predicts the next item."""

    def __init__(self, settings: Settings, items: int | Attributes | SemanticIds) -> None:
        """`items` is their count, their attributes or their codes."""
        super().__init__()
        self.settings = settings
        self.items = _item_vectors(settings, items)
        self.encoding = encoding_class(settings.encoding)(settings)
        self.context = RequestContext(settings) if settings.context else None
        self.categories = CategoryEmbeddings(settings.inputs, settings.width)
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

    def forward(self, inputs: Inputs) -> Tensor:
        return self.answer(inputs)[0]

    def answer(
        self, inputs: Inputs, cache: NoCache = NO_CACHE, item_vectors: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """What the bundle's graph computes for right-padded windows.

        The user vectors [batch, width]; then, with `repeats`, the repeat score [batch, length] of each event's item.
        """
        items, lengths = inputs[ITEMS], inputs[LENGTHS]
        at = serving_positions(inputs[TIMES], lengths, inputs[REQUEST_TIMES])
        causal = at.order[:, None, None, :] <= at.order[:, None, :, None]
        last = lengths - (1 + cache.length)
        vectors, logits = self.predict(by_position(inputs, self.settings.inputs), at, causal, last, cache, item_vectors)
        user_vectors = self.items.user_vectors(vectors[:, 0])
        if logits is None:
            return (user_vectors,)
        return user_vectors, repeat_score(logits, items[:, :, None] == items[:, None, :])

    def predict(
        self,
        inputs: Inputs,
        at: Positions,
        visible: Tensor,
        last: Tensor | None = None,
        cache: NoCache = NO_CACHE,
        item_vectors: Tensor | None = None,
    ) -> Predictions:
        """Each position's prediction, or with `last` that position's alone.

        visible [batch, 1, query, key] says which keys a query may read. `item_vectors` replace the items' own.
        """
        at = stamped(at, self.settings)
        if self.settings.local_time:
            of_query = inputs[REQUEST + OFFSETS if self.settings.stamp == "request" else OFFSETS]
            at = at._replace(line=None, key_offset=inputs[OFFSETS], query_offset=of_query)
        x = self._embed(inputs, at, cache, item_vectors)
        for block, (rotation, mask) in zip(self.blocks, self._rotations_and_masks(at, visible, cache), strict=True):
            events, x = x, block(x, rotation, mask, last if block is self.blocks[-1] else None, cache)
        x = self.output_norm(x)
        return Predictions(x, self.repeats(x, events, rotation, mask, last, cache) if self.repeats else None)

    def _embed(self, inputs: Inputs, at: Positions, cache: NoCache, item_vectors: Tensor | None) -> Tensor:
        x = self.items(inputs[ITEMS]) if item_vectors is None else item_vectors
        for extra in (
            self.encoding.embedding(at),
            self.context(at) if self.context else None,
            *self.categories(inputs),
        ):
            x = x if extra is None else x + extra
        embedded: Tensor = self.dropout(self.input_norm(cache.uncached(x, 1)))
        return embedded

    def _rotations_and_masks(
        self, at: Positions, visible: Tensor, cache: NoCache
    ) -> Iterator[tuple[Rotation | None, Tensor]]:
        """For each layer. A mask is added to the attention logits."""
        hidden = torch.where(visible, 0.0, -torch.inf)
        for rotation, bias in zip(self.encoding.rotations(at), self.encoding.biases(at), strict=True):
            mask = cache.uncached(hidden if bias is None else hidden + bias, 2)
            if rotation is not None:
                rotation = Rotation(*(Turn(cache.uncached(cos, 2), cache.uncached(sin, 2)) for cos, sin in rotation))
            yield rotation, mask

    def size(self) -> int:
        return sum(weight.numel() for weight in self.parameters())


def _item_vectors(settings: Settings, items: int | Attributes | SemanticIds) -> Items:
    if isinstance(items, int):
        return IdItems(items, settings.width)
    return AttributeItems(settings, items) if isinstance(items, Attributes) else SemanticItems(settings, items)


class Block(nn.Module):
    """One transformer layer: attention, then a feed-forward network."""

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
        self, x: Tensor, rotation: Rotation | None, mask: Tensor, last: Tensor | None, cache: NoCache = NO_CACHE
    ) -> Tensor:
        normed = self.attention_norm(x)
        key, value = self.by_head(self.key(normed)), self.by_head(self.value(normed))
        x, normed, mask = at_position(x, last, 1), at_position(normed, last, 1), at_position(mask, last, 2)
        query = self.by_head(self.query(normed))
        if rotation is not None:
            turn = [at_position(part, last, 2) for part in rotation.query]
            query, key = rotate(query, *turn), rotate(key, *rotation.key)
        attended = _attend(query, cache.joined(key), cache.joined(value), mask)
        x = x + self.dropout(self.output(attended.transpose(1, 2).flatten(2)))
        out: Tensor = x + self.dropout(self.feed_forward(x))
        return out

    def by_head(self, x: Tensor) -> Tensor:
        """[batch, length, heads * head_width] to [batch, heads, length, head_width]"""
        return torch.unflatten(x, 2, (x.shape[2] // self.head_width, self.head_width)).transpose(1, 2)


class Dropout(nn.Dropout):
    """Dropout that is quicker on the CPU."""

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
