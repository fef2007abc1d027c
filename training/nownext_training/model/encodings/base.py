"""What an encoding can do: add to the input, rotate queries and keys, or bias the logits."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nownext_training.model.positions import Positions
from nownext_training.settings import Settings


class Turn(NamedTuple):
    """The cosine and sine of each plane's angle. Both broadcast to [batch, heads, length, planes]."""

    cos: Tensor
    sin: Tensor


class Rotation(NamedTuple):
    """One layer's angles, for its queries and for its keys."""

    query: Turn
    key: Turn


class Encoding(nn.Module):
    """Tells attention of order and time. Override any of `embedding`, `rotations` and `biases`.

    Times arrive floored and stamped.
    """

    order_only = False  # Such an encoding is a control, and so gets no request context unless asked.

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def preferred_settings(cls, asked: Settings) -> dict[str, Any]:
        """Defaults that this encoding needs, so that --encoding alone is enough."""
        return {}

    def describe(self) -> str:
        """What the user should know of how it came out."""
        return ""

    def freeze(self) -> None:
        """Before export, work out whatever depends on the weights alone."""

    def embedding(self, at: Positions) -> Tensor | None:
        """[batch, length, width]"""
        return None

    def rotations(self, at: Positions) -> Sequence[Rotation | None]:
        """One for each layer."""
        return [None] * self.settings.layers

    def biases(self, at: Positions) -> Sequence[Tensor | None]:
        """[batch, heads, query, key] for each layer."""
        return [None] * self.settings.layers


def turn_by(revolutions: Tensor) -> Turn:
    """Whole revolutions go while the angle is still float64; float32 has 128-second steps at today's dates."""
    angle = (revolutions - revolutions.floor()).float() * math.tau
    return Turn(angle.cos(), angle.sin())


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Plane k of x [batch, heads, length, 2 * planes] is the pair of dimensions (k, planes + k)."""
    if torch.compiler.is_exporting() and cos.shape[1] == 1:
        shape = (x.shape[0], x.shape[2], cos.shape[3])
        return torch.onnx.ops.rotary_embedding(x, cos.squeeze(1).expand(shape), sin.squeeze(1).expand(shape))
    first, second = x.to(cos.dtype).chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


def base_frequencies(base: float, planes: int) -> Tensor:
    """RoPE's ladder, base ** (-k / planes) radians a step, in float64 revolutions a step."""
    ladder: Tensor = base ** -(torch.arange(planes, dtype=torch.float64) / max(planes, 1))
    return ladder / math.tau
