"""Leaving out one user id that stands for everybody who did not log in."""

import re
import shlex

import numpy as np

from nownext_core.data.log import Log
from nownext_core.errors import quoted
from nownext_core.logs.advice import other_users
from nownext_core.logs.table import Table

_GUEST = re.compile(r"(?i)[0-]+|-1|n/?a|(guest|anon(ymous)?|unknown|visitor)([ _-]?(user|customer))?")
_FEWEST_EVENTS = 20
_TIMES_THE_NEXT = 5  # It has so many times the events of the busiest other user.
_SHARE_TO_MENTION = 0.2


def without_guests(table: Table, log: Log, guest_id: str | None) -> Log:
    """Leave out that id's events, which would make one history of many people's. None has the id guessed."""
    if guest_id is None:
        guest_id = _guess(table, log)
    if not guest_id or guest_id not in log.user_ids:
        return log
    is_kept = log.users != log.user_ids.index(guest_id)
    if not is_kept.any():
        table.refuse(f"every row has the id of --guest-id.{other_users(table)}")
    table.skipped["with the id of all guests"] = len(log) - int(is_kept.sum())
    return log.where(is_kept)


def _guess(table: Table, log: Log) -> str | None:
    """It takes far more events than any other user has, and a name such as `0`."""
    counts = np.diff(log.offsets)
    busiest = int(counts.argmax())
    others = np.delete(counts, busiest)
    if not len(others) or counts[busiest] < max(_FEWEST_EVENTS, _TIMES_THE_NEXT * others.max()):
        return None
    user_id = log.user_ids[busiest]
    share = counts[busiest] / len(log)
    fact = f"The user {quoted(user_id)} has {share:.0%} of the events, and probably stands for all guests."
    if _GUEST.fullmatch(user_id):
        table.note(f"{fact} Those rows are left out. To keep them, pass --guest-id ''.{other_users(table)}")
        return user_id
    if share >= _SHARE_TO_MENTION:
        table.note(f"{fact} If so, pass {shlex.join(['--guest-id', user_id])}.{other_users(table)}")
    return None
