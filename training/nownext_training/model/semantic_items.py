"""The decoder's input and head for semantic ids, after RPG.

An item is one position, and its vector is the scaled sum of its codes' vectors. From a position's state, the head
gives a logit to every code of every codebook at once. An item's score is the sum of its codes' logits.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings

_CENTROID_GAIN = 2  # For a step, how much faster what codes share moves than what is their own.


class SemanticItems(nn.Module):
    """The items' input vectors and scores, made from their codes."""

    codes: Tensor  # [items, codebooks]
    centroids: Tensor  # [codebooks, codes, part width]
    offsets: Tensor  # [codebooks]; where each starts in a flat table.

    def __init__(self, settings: Settings, ids: SemanticIds) -> None:
        super().__init__()
        self.settings = settings
        codebooks, codes, part_width = ids.quantiser.centroids.shape
        self.register_buffer("codes", torch.tensor(ids.codes), persistent=False)
        self.register_buffer("centroids", torch.tensor(ids.quantiser.centroids), persistent=False)
        self.register_buffer("offsets", torch.arange(codebooks) * codes, persistent=False)
        self.own = nn.Embedding(codebooks * codes, settings.width)
        self.shared = nn.Embedding(codebooks * part_width, settings.width)
        self.heads = nn.Linear(settings.width, codebooks * settings.width) if settings.code_heads else None

    @property
    def num_embeddings(self) -> int:
        return len(self.codes)

    @property
    def weight(self) -> Tensor:
        """Every item's vector."""
        return self.forward(torch.arange(len(self.codes), device=self.codes.device))

    def input_vectors(self) -> Tensor:
        """[codebooks, codes, width]. Part of each follows its centroid, so near codes learn from each other."""
        codebooks, codes, part_width = self.centroids.shape
        with torch.autocast(self.codes.device.type, enabled=False):
            shared = self.centroids @ self.shared.weight.view(codebooks, part_width, -1)
        vectors: Tensor = self.own.weight.view(codebooks, codes, -1) / codebooks**0.5 + _CENTROID_GAIN * shared
        return vectors

    def output_vectors(self) -> Tensor:
        """[codebooks, codes, width]"""
        vectors = self.input_vectors()
        return vectors if self.heads is None else functional.normalize(vectors, dim=2) / len(vectors)

    def forward(self, items: Tensor) -> Tensor:
        rows, weights = self.codes[items.flatten()] + self.offsets, None
        if self.training and (dropout := self.settings.code_dropout):
            weights = (torch.rand(rows.shape, device=rows.device) >= dropout) / (1 - dropout)
        table = self.input_vectors().flatten(0, 1)
        return functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights).view(*items.shape, -1)

    def user_vectors(self, states: Tensor) -> Tensor:
        """The states [batch, width] themselves, or with `code_heads` a vector for each codebook, end to end."""
        if self.heads is None:
            return states
        return self._residual(states[:, None], self.heads(states).unflatten(1, (-1, self.settings.width))).flatten(1)

    def scores(self, user_vectors: Tensor) -> Tensor:
        """[batch, items]"""
        by_codebook = torch.unflatten(user_vectors, 1, (-1, self.settings.width)).permute(1, 2, 0)
        logits = self.output_vectors() @ by_codebook  # [codebooks, codes, batch]
        return functional.embedding_bag(self.codes + self.offsets, logits.flatten(0, 1), mode="sum").T.contiguous()

    def code_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """RPG's loss: the mean over codebooks of the cross-entropy of cosines, summed over targets."""
        assert self.heads is not None
        weights, biases = (part.split(self.settings.width) for part in (self.heads.weight, self.heads.bias))
        vectors, losses = functional.normalize(self.input_vectors(), dim=2), []
        # One codebook at a time stays in the processor's cache.
        for weight, bias, own, codes in zip(weights, biases, vectors, self.codes[targets].T.long(), strict=True):
            logits = self._residual(states, functional.linear(states, weight, bias)) @ own.T
            losses.append(-logits.float().log_softmax(1).gather(1, codes[:, None]).sum())  # CUDA's NLLLoss varies.
        return torch.stack(losses).mean()

    def _residual(self, states: Tensor, projected: Tensor) -> Tensor:
        summed = states + functional.silu(projected)
        return summed * (summed.square().sum(-1, keepdim=True).rsqrt() / self.settings.temperature)
