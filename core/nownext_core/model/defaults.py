"""The defaults that follow from a log. `train` uses them, and `inspect` shows them."""

from collections.abc import Sequence

import numpy as np

from nownext_core.data.events import DEFAULT_TYPE, RETURN_TYPE, type_key
from nownext_core.data.fields import TIMEZONE
from nownext_core.data.log import Log
from nownext_core.data.profile import Profile
from nownext_core.data.times import DAY
from nownext_core.errors import NownextError
from nownext_core.model.event_types import EventTypes, is_named, with_one_spelling

MOST_TYPES = 32


def find_event_types(log: Log, targets: Sequence[str], negative: Sequence[str]) -> EventTypes:
    """Return what the log's types mean, in the log's own spelling. Returns are negative unless they are a target.

    A log with one type needs none told apart. Nor does one with so many that they cannot be kinds of action.
    """
    log = with_one_spelling(log)
    counts = np.bincount(log.types, minlength=len(log.type_names))
    present = [log.type_names[number] for number in np.argsort(-counts, kind="stable") if counts[number]]
    for flag, names in (("--target-types", targets), ("--negative-types", negative)):
        if absent := [name for name in names if not is_named(name, present)]:
            raise NownextError(
                f"The log has no events of type {', '.join(absent)}. "
                f"Its types are {', '.join(present[:20])}. Check {flag}, --types and --type-col."
            )
    if is_named(RETURN_TYPE, present) and not is_named(RETURN_TYPE, targets):
        if len(present) == 1:
            targets = [RETURN_TYPE]
        else:
            negative = [*negative, RETURN_TYPE]
    targets = _as_spelled(targets, present)
    negative = _as_spelled(negative, present)
    if set(present) <= set(negative):
        raise NownextError("--negative-types names every type of the log, which leaves nothing to predict.")
    named = {*targets, *negative}
    if len(present) == 1 or (len(present) > MOST_TYPES and not named):
        return EventTypes(targets=tuple(targets))
    if len(present) > MOST_TYPES and not targets and list(map(type_key, negative)) == [RETURN_TYPE]:
        return EventTypes(known=(DEFAULT_TYPE, *negative), negative=tuple(negative))
    known = [name for place, name in enumerate(present) if place < MOST_TYPES or name in named]
    known.sort(key=lambda name: name in negative)
    return EventTypes(known=tuple(known), targets=tuple(targets), negative=tuple(negative))


def _as_spelled(names: Sequence[str], present: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(own for name in names for own in present if is_named(own, [name])))


def uses_local_time(log: Log, profile: Profile, timezone: str | None) -> bool:
    """Whole days have no hour that a time zone could correct."""
    return profile.resolution.step < DAY and (TIMEZONE in log.optional or timezone not in (None, "UTC"))
