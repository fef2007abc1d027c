"""How finely a log tells the time."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nownext_core.data.times import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration
from nownext_core.util.arrays import Ints

_STEPS = (WEEK, DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE, SECOND)
_SHARE_ON_GRID = 0.98  # The rest may be stray rows.


class Resolution(BaseModel):
    """The grid origin + n * step, in milliseconds, to which a model floors every time."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    step: int = Field(ge=1)
    origin: int = Field(default=0, ge=0)

    def steps(self, times: Ints) -> Ints:
        """Return the number of the step in which each time falls."""
        return (times - self.origin) // self.step

    def __str__(self) -> str:
        offset = f", offset {format_duration(self.origin)} from UTC" if self.origin else ""
        return format_duration(self.step) + offset


def find_resolution(times: Ints, step: int | None = None) -> Resolution:
    """The coarsest grid that nearly all times lie on. Given a step, find only its origin."""
    times = times[:: len(times) // 1_000_000 + 1]
    for candidate in (step,) if step else _STEPS:
        origin = _origin(times, candidate)
        if origin is not None:
            return Resolution(step=candidate, origin=origin)
    return Resolution(step=step or 1)


def _origin(times: Ints, step: int) -> int | None:
    remainders = times % step
    values, counts = np.unique(remainders, return_counts=True)
    commonest = int(values[counts.argmax()])
    enough = _SHARE_ON_GRID * len(times)
    origins = [(commonest, counts.max())]
    if step >= DAY:
        # Local midnight moves by an hour in summer. Flooring to the earlier one keeps both in their day.
        for earlier in (commonest, (commonest - HOUR) % step):
            first, second = (np.count_nonzero(remainders == at) for at in (earlier, (earlier + HOUR) % step))
            if first and second:
                origins.append((earlier, first + second))
    origin, count = max(origins, key=lambda pair: pair[1])
    return origin if count >= enough else None
