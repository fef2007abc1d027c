"""Softmax cross-entropy, summed over targets: over the whole catalogue, or over a shared sample of it."""

from typing import Any

import torch
from torch import Tensor, nn

from nownext_training.model.network import Items

_LOGITS_AT_ONCE, _LOGITS_AT_ONCE_ON_A_GPU = 2**22, 2**28
_TARGETS_A_SAMPLE = 1024


class FullSoftmax(nn.Module):
    """Cross-entropy over every item."""

    def forward(self, states: Tensor, items: Items, targets: Tensor, added: Tensor | None = None) -> Tensor:
        return _cross_entropy(states, items.weight, targets, None, added)


class SampledSoftmax(nn.Module):
    """Cross-entropy over a sample of the items, for large catalogues.

    Each item joins a step's sample with a chance that grows with its popularity, and counts 1 / chance.
    Neighbouring targets join for certain. They are the same users' other items, which are a target's closest
    rivals, and which chance alone would seldom draw.
    """

    chances: Tensor

    def __init__(self, item_counts: Tensor, negatives: int) -> None:
        super().__init__()
        weights = (item_counts.float() + 1).sqrt()
        self.register_buffer("chances", (negatives * weights / weights.sum()).clamp(max=1))

    def forward(self, states: Tensor, items: Items, targets: Tensor, added: Tensor | None = None) -> Tensor:
        drawn = (torch.rand_like(self.chances) < self.chances).nonzero()[:, 0]
        parts = targets.split(_TARGETS_A_SAMPLE)
        samples = [torch.cat([part, drawn]).unique(return_inverse=True) for part in parts]
        # One look-up, as each costs a gradient the size of the catalogue.
        found = items(torch.cat([numbers for numbers, _ in samples]))
        sample_vectors = found.split([len(numbers) for numbers, _ in samples])
        losses = []
        more = [None] * len(parts) if added is None else added.split(_TARGETS_A_SAMPLE)
        for part, (numbers, columns), sample, own in zip(
            states.split(_TARGETS_A_SAMPLE), samples, sample_vectors, more, strict=True
        ):
            corrections = -self.chances[numbers].log()
            corrections[columns[: len(part)]] = 0
            losses.append(_cross_entropy(part, sample, columns[: len(part)], corrections, own))
        return torch.stack(losses).sum()


def _cross_entropy(
    states: Tensor, vectors: Tensor, columns: Tensor, biases: Tensor | None, added: Tensor | None
) -> Tensor:
    loss: Tensor = _CrossEntropy.apply(states, vectors, columns, biases, added)  # type: ignore[no-untyped-call]
    return loss


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy of states @ vectors.T + biases. A row's sum also has exp(added + its target's logit).

    It takes the gradient on the way forward, so logits stay in the cache and are never all in memory.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, vectors: Tensor, columns: Tensor, biases: Tensor | None, added: Tensor | None
    ) -> Tensor:
        device = states.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype
        state_gradient = torch.empty_like(states)
        vector_gradient = vectors.new_zeros(vectors.shape[::-1])
        losses, shares = states.new_empty(len(states)), states.new_ones(len(states), 1)
        states, vectors = states.to(dtype), vectors.to(dtype)
        at_once = _LOGITS_AT_ONCE if states.is_cpu else _LOGITS_AT_ONCE_ON_A_GPU
        size = min(max(at_once // len(vectors), 256), len(states))
        buffer = states.new_empty(size, len(vectors))
        for start in range(0, len(states), size):
            part = slice(start, start + size)
            chunk = states[part]
            # Plain indexing, as scatter_ would copy all of a bfloat16 matrix.
            right = torch.arange(len(chunk), device=chunk.device), columns[part]
            logits = torch.mm(chunk, vectors.T, out=buffer[: len(chunk)])
            if biases is not None:
                logits += biases.to(dtype)
            errors = torch.softmax(logits, dim=1, out=logits)
            likelihood = errors[right]
            losses[part] = -likelihood.float().clamp(min=1e-37).log()
            if added is not None:
                shares[part, 0] = (losses[part] - added[part]).sigmoid()  # The logits' share of the whole sum.
                chunk = (chunk * shares[part]).to(dtype)
            errors[right] = likelihood - 1
            state_gradient[part] = errors @ vectors
            vector_gradient += chunk.T.contiguous() @ errors
        ctx.save_for_backward(state_gradient * shares, vector_gradient, None if added is None else 1 - shares[:, 0])
        return (losses if added is None else losses.logaddexp(added)).sum()

    @staticmethod
    def backward(ctx: Any, *scales: Tensor) -> tuple[Tensor, Tensor, None, None, Tensor | None]:
        state_gradient, vector_gradient, added_gradient = ctx.saved_tensors
        added_gradient = None if added_gradient is None else added_gradient * scales[0]
        return state_gradient * scales[0], vector_gradient.T.contiguous() * scales[0], None, None, added_gradient
