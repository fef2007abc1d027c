"""Repeats: each event in the window raises the score of its own item.

    score(item) = user · item + log(1 + Σ exp(repeat logit of each event on that item))

A user vector is too small to list a customer's usual items. A repeat logit is one more attention logit, rotated
like the others, so it can tell that this item comes at this hour.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_training.model.encodings.base import Rotation, rotate
from nownext_training.model.kv_cache import NoCache
from nownext_training.model.positions import at_position
from nownext_training.settings import Settings


class RepeatHead(nn.Module):
    """Works out how strongly each event of the window suggests its own item again."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.heads, self.groups, self.head_width = settings.heads, settings.groups, 2 * settings.planes
        self.norm = nn.LayerNorm(settings.width)
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, self.groups * self.head_width)
        self.level = nn.Linear(settings.width, 1)

    def forward(
        self,
        predictions: Tensor,
        events: Tensor,
        rotation: Rotation | None,
        mask: Tensor,
        last: Tensor | None,
        cache: NoCache,
    ) -> Tensor:
        """The repeat logits [batch, query, key]. The rotation and the mask are the last layer's."""
        query = self.query(predictions).unflatten(2, (self.heads, self.head_width)).transpose(1, 2)
        key = self.key(self.norm(events)).unflatten(2, (self.groups, self.head_width)).transpose(1, 2)
        if rotation is not None:
            turn = [at_position(part, last, 2) for part in rotation.query]
            query, key = rotate(query, *turn), rotate(key, *rotation.key)
        key = cache.joined(key)
        if self.groups < self.heads:
            key = key.repeat_interleave(self.heads // self.groups, dim=1)
        logits = query.transpose(1, 2).flatten(2) @ key.transpose(2, 3).flatten(1, 2)
        scaled: Tensor = logits.float() / math.sqrt(self.heads * self.head_width) + self.level(predictions)
        return scaled + at_position(mask, last, 2).mean(1)


def repeat_score(logits: Tensor, is_on_item: Tensor) -> Tensor:
    """What the events that are marked along the last dimension add to their item's score."""
    chosen = torch.where(is_on_item, logits, -torch.inf)
    return functional.pad(chosen, (0, 1)).logsumexp(-1)
