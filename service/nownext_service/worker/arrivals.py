"""Counting accepted and rejected events. Each worker adds its counts to one document in the store."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import partial

from pydantic import BaseModel

from nownext_core.api.arrivals import Arrivals, ArrivalsReply, Problem
from nownext_core.api.histories import EventsReply
from nownext_core.data.times import now
from nownext_service.journal.files import date_of
from nownext_service.store.link import BULK_SECONDS, StoreLink

_DOCUMENT = "arrivals"
_DAYS = 7
_MOST_KINDS = 20  # Of types, and of problems.
_BATCHES_KEPT = 200
_REFUSALS = {
    401: "The key was missing or wrong.",
    403: "It came from a site that --allow-origin does not name, or its key may not do that.",
    413: "The body was too large. Send the events in parts.",
    422: "The body was malformed. The reply to the call says how.",
    429: "The server was overloaded, or one sender was too quick.",
    503: "The store or the journal was away or full.",
}


class _Stored(BaseModel):
    days: dict[date, Arrivals] = {}
    batches: list[str] = []  # The newest that were added, so that one whose reply was lost is not added twice.


class ArrivalCounts:
    """Counts in memory, until `flush` runs."""

    def __init__(self, link: StoreLink) -> None:
        self._link = link
        self._lock = asyncio.Lock()
        self._counts = Arrivals()
        self._unsent: tuple[str, Arrivals] | None = None

    def note(self, reply: EventsReply, accepted_types: Iterable[str]) -> None:
        counts = self._counts
        counts.accepted += reply.accepted
        counts.duplicates += reply.duplicates
        counts.rejected += len(reply.rejected)
        if reply.accepted:
            counts.newest = datetime.now(UTC)
        for name in accepted_types:
            if name in counts.types or len(counts.types) < _MOST_KINDS:
                counts.types[name] = counts.types.get(name, 0) + 1
        if reply.rejected:
            reasons = Counter((rejection.code, rejection.detail) for rejection in reply.rejected)
            for (code, detail), count in reasons.most_common(_MOST_KINDS):
                self._note_problem(code, detail, count, is_whole_call=False)

    def note_call(self, status: int) -> None:
        """Count a call with events, if its status says that it was refused as a whole."""
        if status in _REFUSALS:
            self._note_problem(f"http_{status}", _REFUSALS[status], 1, is_whole_call=True)

    def _note_problem(self, code: str, detail: str | None, count: int, *, is_whole_call: bool) -> None:
        new = Problem(code=code, detail=detail, is_whole_call=is_whole_call, count=count, newest=datetime.now(UTC))
        self._counts.problems = _joined([*self._counts.problems, new])

    async def flush(self) -> None:
        async with self._lock:
            await self._send_unsent()
            if self._counts != Arrivals():
                self._unsent = secrets.token_hex(4), self._counts
                self._counts = Arrivals()
                await self._send_unsent()

    async def _send_unsent(self) -> None:
        if self._unsent:
            add = partial(_with_batch, *self._unsent)
            await self._link.call(lambda: self._link.store.documents.change(_DOCUMENT, add))
            self._unsent = None

    async def of_all_workers(self) -> ArrivalsReply:
        """Return the stored counts, with those that this worker has not stored yet. So it needs no write."""
        store = self._link.store
        async with self._lock:
            _, text = await self._link.call(lambda: store.documents.read(_DOCUMENT))
            if self._unsent:
                text = _with_batch(*self._unsent, text)
            total = _total([*_recent_days(_Stored.model_validate_json(text or "{}")).values(), self._counts])
        has_events = total.accepted > 0 or await self._link.call(store.has_users, BULK_SECONDS)
        return ArrivalsReply(**dict(total), since=_first_day(), has_events=has_events)


def _with_batch(batch: str, counts: Arrivals, text: str | None) -> str:
    stored = _Stored.model_validate_json(text or "{}")
    if batch not in stored.batches:
        today = date_of(now())
        stored.days = _recent_days(stored) | {today: _total([stored.days.get(today, Arrivals()), counts])}
        stored.batches = [*stored.batches, batch][-_BATCHES_KEPT:]
    return stored.model_dump_json()


def _first_day() -> date:
    return date_of(now()) - timedelta(_DAYS - 1)


def _recent_days(stored: _Stored) -> dict[date, Arrivals]:
    first = _first_day()
    return {day: counts for day, counts in stored.days.items() if day >= first}


def _total(parts: Iterable[Arrivals]) -> Arrivals:
    parts = list(parts)
    return Arrivals(
        accepted=sum(part.accepted for part in parts),
        duplicates=sum(part.duplicates for part in parts),
        rejected=sum(part.rejected for part in parts),
        newest=max((part.newest for part in parts if part.newest), default=None),
        types=dict(sum((Counter(part.types) for part in parts), Counter[str]()).most_common(_MOST_KINDS)),
        problems=_joined(problem for part in parts for problem in part.problems),
    )


def _joined(problems: Iterable[Problem]) -> list[Problem]:
    """Add up the counts of each reason, and return the newest reasons first."""
    found: dict[tuple[str, str | None, bool], Problem] = {}
    for problem in sorted(problems, key=lambda problem: problem.newest, reverse=True):
        reason = problem.code, problem.detail, problem.is_whole_call
        if reason in found:
            found[reason].count += problem.count
        else:
            found[reason] = problem.model_copy()
    return list(found.values())[:_MOST_KINDS]
