"""RoTE: a weighted sum of rotations by the calendar year, month and day.

q' = Σ_level weight_level · rotate(q, count_level · base_level ** (-k / planes))

Rotation is linear in its cosine and sine, so the sum is taken over those, once for all layers.
"""

import torch
from torch import Tensor

from nownext_core.data.times import DAY, SECOND
from nownext_training.model.encodings.base import Encoding, Rotation, Turn, base_frequencies, turn_by
from nownext_training.model.positions import Positions
from nownext_training.settings import Settings

_DAYS_IN_400_YEARS = 146_097
_MARCH_OF_YEAR_0_TO_1970 = 719_468


def calendar(time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whole UTC years, months and days since 1970, by integer arithmetic that ONNX can run.

    Years are counted from 1 March, which puts the leap day last, and makes every five months 153 days.
    """
    days = (time + _MARCH_OF_YEAR_0_TO_1970 * DAY) // DAY
    centuries = (4 * days + 3) // _DAYS_IN_400_YEARS
    julian_days = days + centuries - centuries // 4  # As if every fourth year were a leap year.
    years = (4 * julian_days + 3) // 1461
    day_of_year = julian_days - 1461 * years // 4
    months = 12 * years + (5 * day_of_year + 2) // 153 + 2  # Since January of year 0.
    return months // 12 - 1970, months - 12 * 1970, days - _MARCH_OF_YEAR_0_TO_1970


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

    def bases_and_weights(self) -> tuple[list[float], list[float]]:
        return [self.settings.time_base], [1.0]

    def counts(self, time: Tensor) -> Tensor:
        return time[..., None].double() / SECOND
