"""TO-RoPE's frequency banks, fastest first."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nownext_core.data.times import DAY, HOUR, WEEK
from nownext_core.errors import NownextError
from nownext_training.model.encodings.base import base_frequencies
from nownext_training.settings import Settings

_CALENDAR = (DAY, WEEK, 12 * HOUR, DAY, 6 * HOUR)  # The most useful first. The day earns two planes.


def time_frequencies(settings: Settings, planes: int) -> Tensor:
    """Revolutions a millisecond, in float64."""
    if settings.bank == "base":
        return base_frequencies(settings.time_base, planes) / settings.time_unit
    if settings.bank == "range":
        periods = np.geomspace(settings.min_wavelength, settings.max_wavelength, planes).tolist()
    elif settings.periods is None:
        periods = default_periods(settings, planes)
    elif 0 < planes < len(settings.periods):
        raise NownextError(
            f"There are {len(settings.periods)} periods for {planes} time planes. "
            "List fewer, or raise split_ratio or width."
        )
    else:
        periods = np.resize(settings.periods, planes).tolist()
    return 1 / torch.tensor(sorted(periods), dtype=torch.float64)


def default_periods(settings: Settings, planes: int) -> list[float]:
    """The calendar's periods that the log can resolve, then log-spaced ones out to the longest wavelength."""
    resolved = [period for period in _CALENDAR if 2 * settings.resolution <= period <= settings.span]
    calendar = resolved[: min(planes, max(2, 5 * planes // 8))]
    shortest = 4 * WEEK if {DAY, WEEK} <= set(calendar) else settings.min_wavelength
    longest = max(settings.max_wavelength, shortest)
    return [*calendar, *np.geomspace(longest, shortest, planes - len(calendar)).tolist()]


class Ladder(nn.Module):
    """Frequencies ω times scales α, fixed or learned.

    A learned softplus scales the step down from each frequency to the next, so bands cannot swap places.
    """

    frequencies: Tensor

    def __init__(self, frequencies: Tensor, scale: float, learn: bool) -> None:
        super().__init__()
        self.register_buffer("frequencies", frequencies * scale)
        softplus_of_one = math.log(math.e - 1)
        self.raw_scales = nn.Parameter(torch.full(frequencies.shape, softplus_of_one)) if learn else None

    def forward(self) -> Tensor:
        if self.raw_scales is None:
            return self.frequencies
        steps = self.frequencies - functional.pad(self.frequencies[1:], (0, 1))
        scaled = functional.softplus(self.raw_scales.double()) * steps
        return scaled.expand(len(steps), -1).triu().sum(1)  # On CUDA, cumsum is not repeatable.
