"""When each retraining is due."""

import time
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from nownext.retraining.bundles import needs_first_model
from nownext.retraining.rounds import Retrainer
from nownext.retraining.swapping import read_state
from nownext_core.api.models import Retraining
from nownext_core.api.replies import format_timestamp
from nownext_core.data.times import HOUR, MINUTE, SECOND, format_time, now, parse_time
from nownext_core.errors import NownextError
from nownext_core.util.memory import release_freed_memory
from nownext_core.util.progress import printable_line, say, warn
from nownext_service.deployment.retraining import read_loads, read_retrainings
from nownext_service.store.base import Store

_LONGEST_SLEEP = 3 * SECOND
_PAUSE_FOR_A_SECOND_OF_COUNTING = 10


def run_for_ever(retrainer: Retrainer, models: list[str], interval: int) -> NoReturn:
    schedules = [_Schedule(retrainer, model, interval) for model in models]
    while True:
        for schedule in schedules:
            schedule.run_if_due()
        time.sleep(min(interval / 10, _LONGEST_SLEEP) / SECOND)


@dataclass
class _Schedule:
    """The last result in the store says when the next run is due, so a restart neither skips nor repeats one.

    A starter, or a log that `up` has just loaded, does not wait for that.
    """

    retrainer: Retrainer
    model: str
    interval: int
    _rests_until: float = 0  # On the monotonic clock.
    _quiet_until: float = 0
    _last_line: str | None = None
    _said_due: int | None = None

    def run_if_due(self) -> None:
        if time.monotonic() < self._rests_until:
            return
        try:
            last, is_urgent = self.retrainer.in_store(partial(_read, model=self.model))
            due = parse_time(last.time.isoformat()) + self.interval if last else 0
            if is_urgent or not 0 < due - now() <= self.interval:
                self._run(is_urgent=is_urgent)
            elif self._said_due != due:
                self._said_due = due
                say(f"The next retraining of {self.model} is at {format_time(due // SECOND * SECOND)}.")
        except (NownextError, OSError) as error:
            warn(f"{error} Trying again soon.")
            self._rest(min(self.interval / 10, MINUTE))

    def _run(self, *, is_urgent: bool) -> None:
        began = time.monotonic()
        worked = time.process_time()
        result = self.retrainer.run(self.model)
        release_freed_memory()
        line = f"{self.model}: {result.result}. {result.reason}"
        comes_again = result.result == "skipped" or (is_urgent and result.result == "waiting")
        if not comes_again or (line != self._last_line and began >= self._quiet_until):
            print(printable_line(f"{format_timestamp(result.time)} {line}"), flush=True)
            self._last_line = line
            self._quiet_until = began + MINUTE / SECOND
        if comes_again:
            self._rest(_PAUSE_FOR_A_SECOND_OF_COUNTING * (time.process_time() - worked) * SECOND)
        elif is_urgent and result.result == "failed":
            self._rest(HOUR)

    def _rest(self, milliseconds: float) -> None:
        self._rests_until = time.monotonic() + min(milliseconds, self.interval) / SECOND


async def _read(store: Store, model: str) -> tuple[Retraining | None, bool]:
    """Return the model's last result, and whether the next run should not wait for its time."""
    is_urgent = model in await read_loads(store) or needs_first_model(model, *await read_state(store))
    return (await read_retrainings(store)).get(model), is_urgent
