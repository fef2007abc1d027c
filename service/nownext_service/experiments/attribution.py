"""Deciding outcomes once their horizon has closed, and keeping the lifts over time.

An outcome is read from the user's stored history. So every acknowledged event counts, once, whichever replica took
it and in whatever order, and /events has no extra work.
"""

import math
import time
from contextlib import suppress

from pydantic import BaseModel

from nownext_core.api.experiments import Look, Report
from nownext_core.data.times import HOUR, MINUTE, SECOND, format_time, now
from nownext_service.deployment.document import Deployment, change_deployment
from nownext_service.deployment.experiment import Experiment
from nownext_service.experiments.clock import cautious_now, steady_now
from nownext_service.experiments.measuring import FamilyOf, measure
from nownext_service.experiments.report import make_report
from nownext_service.store.base import Store, StoreFullError

_LOOKS_KEPT = 120
_HISTORIES_A_READ = 256


class _Progress(BaseModel):
    settled_at: int = 0
    looked_at: int = 0
    spacing: int = 0  # The least time between looks. It doubles whenever they are thinned.
    looks: list[Look] = []


async def settle(store: Store, experiment: Experiment, family_of: FamilyOf, seconds: float = math.inf) -> int:
    """Close the horizons that are due, for about that long at most. Returns how many."""
    deadline, due_by, count = time.monotonic() + seconds, await cautious_now(store), 0
    while time.monotonic() < deadline and (due := await store.outcomes.due(experiment.id, due_by)):
        for start in range(0, len(due), _HISTORIES_A_READ):
            page = due[start : start + _HISTORIES_A_READ]
            histories = await store.histories([user.user_id for user, _ in page])
            measures = {
                user.user_id: measure(experiment.goal, user.time, history, shown, family_of)
                for (user, shown), history in zip(page, histories, strict=True)
            }
            await store.outcomes.settle(experiment.id, measures)
        count += len(due)
    return count


async def current_report(
    store: Store, experiment: Experiment, family_of: FamilyOf, seconds: float = math.inf
) -> Report:
    await settle(store, experiment, family_of, seconds)
    report = make_report(experiment, await store.outcomes.totals(experiment.id))
    report.looks = [*(await _progress(store, experiment))[1].looks, _look(report)]
    return report


async def advance_experiments(store: Store, deployment: Deployment, family_of: FamilyOf = str) -> None:
    """Every worker calls this regularly. Whichever comes first does the work that is due."""
    for dropped in deployment.dropped[:1]:
        await store.outcomes.drop(dropped)
        await store.documents.delete(_document(dropped))

        def done(current: Deployment, dropped: str = dropped) -> None:
            current.dropped = [other for other in current.dropped if other != dropped]

        with suppress(StoreFullError):
            await change_deployment(store, done)
    for experiment in deployment.experiments:
        if experiment.ended is None or steady_now() < experiment.ended + experiment.goal.wait + HOUR:
            await _advance(store, experiment, family_of)


async def _advance(store: Store, experiment: Experiment, family_of: FamilyOf) -> None:
    name, interval = _document(experiment.id), min(max(experiment.goal.horizon // 20, SECOND), MINUTE)
    revision, progress = await _progress(store, experiment)
    if abs(now() - progress.settled_at) < interval:  # The clock may have gone back.
        return
    progress.settled_at = now()
    with suppress(StoreFullError):  # Settling frees room, so a full store must not hold it up.
        if not await store.documents.write(name, progress.model_dump_json(), revision):
            return
    await settle(store, experiment, family_of, interval / SECOND)
    revision, progress = await _progress(store, experiment)
    if abs(now() - progress.looked_at) >= progress.spacing:
        look = _look(make_report(experiment, await store.outcomes.totals(experiment.id)))
        known = any(lift.estimate is not None for lift in look.lifts.values())
        if known and not (progress.looks and progress.looks[-1].lifts == look.lifts):
            progress.looks.append(look)
            progress.looked_at = now()
            if len(progress.looks) > _LOOKS_KEPT:
                progress.looks, progress.spacing = progress.looks[::2], 2 * max(progress.spacing, interval)
            await store.documents.write(name, progress.model_dump_json(), revision)


def _document(experiment_id: str) -> str:
    return f"progress:{experiment_id}"


async def _progress(store: Store, experiment: Experiment) -> tuple[int, _Progress]:
    revision, text = await store.documents.read(_document(experiment.id))
    return revision, _Progress.model_validate_json(text or "{}")


def _look(report: Report) -> Look:
    return Look(time=format_time(now()), lifts={name: arm.lift for name, arm in report.arms.items() if arm.lift})
