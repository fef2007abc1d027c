"""TO-RoPE: one angle formula, with a gate λ for each plane. The variants are settings of the gate.

θ = (1 - λ) · α_index · ω_index · i  +  λ · α_time · ω_time · τ

i is the index in the window, and τ the time since the window's first event.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_core.data.times import DAY, HOUR, WEEK
from nownext_core.errors import NownextError
from nownext_training.model.encodings.banks import Ladder, time_frequencies
from nownext_training.model.encodings.base import Encoding, Rotation, Turn, base_frequencies, turn_by
from nownext_training.model.positions import Positions
from nownext_training.settings import Settings


class ToRope(Encoding):
    """Rotates each plane by the index, by the time, or by both. A subclass says which, with its gates."""

    gates: Tensor
    follows_clock: Tensor
    learnable_gates = False

    def initial_gates(self) -> Tensor:
        """λ, in a shape that broadcasts to [layers, key/value groups, planes]. Time planes come last."""
        raise NotImplementedError

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        gates = self.initial_gates().double()
        gates = gates.expand(*gates.shape[:2], settings.planes).contiguous()
        self.register_buffer("gates", gates)
        if settings.learn_gates and not (self.learnable_gates and 0 < settings.split_ratio < 1):
            raise NownextError("learn_gates needs torope-early, with a split_ratio between 0 and 1.")
        self.raw_gates = nn.Parameter(gates.logit().float()) if settings.learn_gates else None
        # Each bank is spread over the planes that use it, so that a split loses neither end of either.
        index_planes, time_planes = (int(used.flatten(0, 1).any(0).sum()) for used in (gates < 1, gates > 0))
        self.exact = settings.bank == "periods"
        self.index_ladder = Ladder(
            base_frequencies(settings.index_base, index_planes),
            settings.index_scale,
            settings.learn_scales and index_planes > 0,
        )
        self.time_ladder = Ladder(
            time_frequencies(settings, time_planes),
            1.0 if self.exact else settings.time_scale,
            settings.learn_scales and time_planes > 0 and not self.exact,
        )
        # Planes whose period divides the week follow the user's clock. The others measure real time.
        a_week = functional.pad(self.time_ladder.frequencies, (settings.planes - time_planes, 0)) * WEEK
        self.register_buffer("follows_clock", ((a_week - a_week.round()).abs() < 1e-9).double(), persistent=False)
        self.uses_time = time_planes > 0
        self.frozen_rates: tuple[Tensor, Tensor] | None = None

    def rates(self) -> tuple[Tensor, Tensor]:
        """Revolutions for each event and for each millisecond, [layers or 1, groups or 1, planes]."""
        gates = self.gates if self.raw_gates is None else self.raw_gates.double().sigmoid()
        planes = self.settings.planes
        by_index, by_time = self.index_ladder(), self.time_ladder()
        # Half of a day's frequency is no longer the day, so a gate leaves exact periods whole.
        time_gates = (self.gates > 0).double() if self.exact else gates
        return (
            (1 - gates) * functional.pad(by_index, (0, planes - len(by_index))),
            time_gates * functional.pad(by_time, (planes - len(by_time), 0)),
        )

    def freeze(self) -> None:
        with torch.no_grad():
            self.frozen_rates = self.rates()

    def rotations(self, at: Positions) -> list[Rotation]:
        index_rates, time_rates = self.frozen_rates or self.rates()
        distinct = [self._rotation(at, index_rates[row], time_rates[row]) for row in range(len(self.gates))]
        return distinct * (self.settings.layers // len(distinct))

    def _rotation(self, at: Positions, index_rate: Tensor, time_rate: Tensor) -> Rotation:
        by_index = _by_plane(at.order) * index_rate[:, None]  # [batch, groups, length, planes]

        def turn(time: Tensor, offset: Tensor | None) -> Turn:
            revolutions = by_index + _by_plane(time - at.first_time) * time_rate[:, None]
            if offset is not None and self.exact:
                revolutions = revolutions + _by_plane(offset) * (time_rate * self.follows_clock)[:, None]
            return turn_by(revolutions)

        key = turn(at.key_time, at.key_offset) if self.uses_time else turn_by(by_index)
        query = turn(at.query_time, at.query_offset) if self.uses_time and self.settings.stamp == "request" else key
        if 1 < len(index_rate) < self.settings.heads:
            query = Turn(*(part.repeat_interleave(self.settings.heads // len(index_rate), 1) for part in query))
        return Rotation(query, key)

    def describe(self) -> str:
        if not self.uses_time:
            return ""
        periods = (1 / self.time_ladder.frequencies).tolist()
        names = (f"{p / HOUR:.3g}h" if p < DAY else f"{p / DAY:.1f}d".replace(".0d", "d") for p in periods)
        shown = ", ".join(dict.fromkeys(names))  # Several planes can have one period.
        return f"time's share of the rotation is {float(self.gates.mean()):.2f}, with periods {shown}"

    def split(self, count: int, what: str) -> Tensor:
        """Hard gates that give the last of `count` things to time, as near to the split ratio as can be."""
        ratio = self.settings.split_ratio
        timed = round(count * ratio)
        if 0 < ratio < 1:
            if count < 2:
                raise NownextError(f"{self.settings.encoding} needs two {what} or more.")
            timed = min(max(timed, 1), count - 1)
        return torch.arange(count) >= count - timed


def _by_plane(count: Tensor) -> Tensor:
    return count.reshape(count.shape[0], 1, count.shape[1], 1).double()


class IndexRope(ToRope):
    """Every plane rotates by the index: plain RoPE."""

    order_only = True

    def initial_gates(self) -> Tensor:
        return torch.zeros(1, 1, 1)


class TimeRope(ToRope):
    """Every plane rotates by the time."""

    def initial_gates(self) -> Tensor:
        return torch.ones(1, 1, 1)


class EarlyFusion(ToRope):
    """Every plane rotates by the sum of both angles."""

    learnable_gates = True

    def initial_gates(self) -> Tensor:
        return torch.full((1, 1, 1), self.settings.split_ratio, dtype=torch.float64)


class SplitByDimension(ToRope):
    """Some planes of each head rotate by the index, and the rest by the time."""

    def initial_gates(self) -> Tensor:
        return self.split(self.settings.planes, "planes in a head").view(1, 1, -1)


class SplitByLayer(ToRope):
    """Some layers rotate by the index, and the rest by the time."""

    @classmethod
    def preferred_settings(cls, asked: Settings) -> dict[str, Any]:
        return {"layers": max(asked.layers, 2)}

    def initial_gates(self) -> Tensor:
        return self.split(self.settings.layers, "layers").view(-1, 1, 1)


class SplitByHead(ToRope):
    """Some heads rotate by the index, and the rest by the time."""

    @classmethod
    def preferred_settings(cls, asked: Settings) -> dict[str, Any]:
        return {"heads": max(asked.heads, 4)}

    def initial_gates(self) -> Tensor:
        if self.settings.heads < 4 or self.settings.groups != self.settings.heads:
            raise NownextError(
                "torope-split-head needs four heads or more, each with its own keys. Leave kv_heads unset."
            )
        return self.split(self.settings.heads, "heads").view(1, -1, 1)


class SplitByKeyValueGroup(ToRope):
    """Some key/value groups rotate by the index, and the rest by the time."""

    @classmethod
    def preferred_settings(cls, asked: Settings) -> dict[str, Any]:
        heads = max(asked.heads, 4)
        return {"heads": heads, "kv_heads": heads // 2 if heads % 2 == 0 else heads}

    def initial_gates(self) -> Tensor:
        if self.settings.heads < 4:
            raise NownextError("torope-split-kv needs four heads or more.")
        return self.split(self.settings.groups, "kv_heads").view(1, -1, 1)
