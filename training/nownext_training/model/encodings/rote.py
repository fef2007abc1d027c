"""RoTE: a weighted sum of rotations by the calendar year, month and day.

q' = Σ_level weight_level · rotate(q, count_level · base_level ** (-k / planes))

Rotation is linear in its cosine and sine, so the sum is taken over those, once for all layers.
"""

import torch
from torch import Tensor
from torch.nn import functional

from nownext_core.data.times import DAY, SECOND
from nownext_training.model.encodings.base import Encoding, Rotation, Turn, base_frequencies, turn_by
from nownext_training.model.positions import Positions
from nownext_training.settings import Settings

_DAYS_IN_400_YEARS = 146_097
_MARCH_OF_YEAR_0_TO_1970 = 719_468
_AT_1970 = 1970, 12 * 1970, _MARCH_OF_YEAR_0_TO_1970
_YEARS_IN_THE_TABLES, _BLOCK = 6000, 1024  # Times end in the year 5138.


def calendar(time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whole UTC years, months and days since 1970."""
    years, months, days = (count - start for count, start in zip(_since_year_0(time), _AT_1970, strict=True))
    return years, months, days


def _since_year_0(time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """By integer arithmetic that ONNX can run.

    Years are counted from 1 March, which puts the leap day last, and makes every five months 153 days.
    """
    days = _whole(time + _MARCH_OF_YEAR_0_TO_1970 * DAY, DAY)
    centuries = _whole(4 * days + 3, _DAYS_IN_400_YEARS)
    quarters = 4 * (days + centuries - _whole(centuries, 4)) + 3  # Of a day, as if every fourth year were a leap year.
    day_of_year = _whole(quarters % 1461, 4)
    months = 12 * _whole(quarters, 1461) + _whole(5 * day_of_year + 308, 153)  # Since January of year 0.
    return _whole(months, 12), months, days


def _whole(count: Tensor, divisor: int) -> Tensor:
    """`//` for a count that is not negative. It is one node of the graph, and not three."""
    return torch.div(count, divisor, rounding_mode="trunc")


class _Tables:
    """Each level's weighted cosines and sines, for the exported graph. Looking them up is quicker than computing them.

    A count is a multiple of _BLOCK plus a rest. The turn of the first is rotated by that of the second.
    """

    def __init__(self, frequencies: Tensor, weights: Tensor) -> None:
        blocks = [_YEARS_IN_THE_TABLES * in_a_year // _BLOCK + 1 for in_a_year in (1, 12, 366)[: len(weights)]]
        coarse = [
            weight * torch.cat(turn_by((torch.arange(count) * _BLOCK - start)[:, None] * own), dim=1)
            for own, weight, count, start in zip(frequencies, weights, blocks, _AT_1970, strict=False)
        ]
        self._coarse, self._first_blocks = torch.cat(coarse), torch.tensor([0, *blocks[:-1]]).cumsum(0)
        self._fine = turn_by((torch.arange(_BLOCK)[:, None] * frequencies[:, None]).flatten(0, 1))
        self._first_rests = torch.arange(len(weights)) * _BLOCK

    def turn(self, time: Tensor) -> Turn:
        counts = torch.cat(_since_year_0(time.reshape(-1, 1))[: len(self._first_rests)], dim=1)
        coarse = functional.embedding(_whole(counts, _BLOCK) + self._first_blocks, self._coarse)[:, None]
        by_level = torch.onnx.ops.rotary_embedding(coarse, *self._fine, counts % _BLOCK + self._first_rests)
        both, planes = by_level.sum(2).reshape(time.shape[0], 1, time.shape[1], -1), self._fine.cos.shape[1]
        return Turn(both[..., :planes], both[..., planes:])


class Rote(Encoding):
    """Rotates by the calendar year, month and day."""

    frequencies: Tensor  # [levels, planes]
    weights: Tensor  # [levels, 1]
    levels = 3
    follows_clock = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        bases, weights = self.bases_and_weights()
        self.register_buffer("frequencies", torch.stack([base_frequencies(base, settings.planes) for base in bases]))
        self.register_buffer("weights", torch.tensor(weights)[:, None])
        self._tables: _Tables | None = None

    def freeze(self) -> None:
        self._tables = _Tables(self.frequencies, self.weights)

    def bases_and_weights(self) -> tuple[list[float], list[float]]:
        return self.settings.rote_bases[: self.levels], self.settings.rote_weights[: self.levels]

    def counts(self, time: Tensor) -> Tensor:
        """[batch, length, levels]"""
        return torch.stack(calendar(time)[: self.levels], dim=-1)

    def rotations(self, at: Positions) -> list[Rotation]:
        if at.line is None:
            key = self._turn(at.key_clock if self.follows_clock else at.key_time)
            query_time = at.query_clock if self.follows_clock else at.query_time
            query = self._turn(query_time) if self.settings.stamp == "request" else key
        else:
            cos, sin = self._turn(at.line)
            query, key = Turn(cos[:, :, 1:], sin[:, :, 1:]), Turn(cos[:, :, :-1], sin[:, :, :-1])
        return [Rotation(query, key)] * self.settings.layers

    def _turn(self, time: Tensor) -> Turn:
        if self._tables:
            return self._tables.turn(time)
        by_level = turn_by(self.counts(time)[:, None, :, :, None].double() * self.frequencies)
        return Turn(*((part * self.weights).sum(3) for part in by_level))


class RoteYear(Rote):
    """RoTE with the year only."""

    levels = 1


class RoteYearMonth(Rote):
    """RoTE with the year and the month."""

    levels = 2


class RoteTimestamp(Rote):
    """Plain rotation by the Unix time in seconds."""

    follows_clock = False

    def freeze(self) -> None:
        """Seconds are too many for tables."""

    def bases_and_weights(self) -> tuple[list[float], list[float]]:
        return [self.settings.time_base], [1.0]

    def counts(self, time: Tensor) -> Tensor:
        return time[..., None].double() / SECOND
