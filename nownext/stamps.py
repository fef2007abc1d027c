"""The time that the client gives to events without one, so that an event which is sent again is the same event."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

_KEPT_FOR = timedelta(minutes=10)
_MOST_KEPT = 100_000


class Stamps:
    """Remembers the times of events whose call failed, since the service may have stored them all the same."""

    def __init__(self) -> None:
        self._unconfirmed: dict[int, datetime] = {}  # By a hash of the event, oldest first.
        self._lock = threading.Lock()

    def take(self, events: Sequence[bytes]) -> list[datetime]:
        """Return a time for each event: that of its failed attempt, or else now."""
        now = datetime.now(UTC)
        with self._lock:
            earlier = {key: self._unconfirmed.pop(key, now) for key in set(map(hash, events))}
        return [time if now - (time := earlier[hash(event)]) < _KEPT_FOR else now for event in events]

    def keep(self, events: Sequence[bytes], times: Sequence[datetime]) -> None:
        with self._lock:
            self._unconfirmed.update(zip(map(hash, events), times, strict=True))
            if len(self._unconfirmed) > _MOST_KEPT:
                self._unconfirmed = dict(list(self._unconfirmed.items())[-_MOST_KEPT // 2 :])
