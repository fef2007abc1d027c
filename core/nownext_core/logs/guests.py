"""Noticing one user id that stands for everybody who did not log in."""

import re

import numpy as np

from nownext_core.data.log import Log
from nownext_core.errors import quoted
from nownext_core.logs.advice import other_users
from nownext_core.logs.table import Table

_GUEST = re.compile(r"(?i)[0-]+|-1|n/?a|(guest|anon(ymous)?|unknown|visitor)([ _-]?(user|customer))?")
_FEWEST_EVENTS = 20
_TIMES_THE_NEXT = 5  # It has so many times the events of the busiest other user.
_SHARE_TO_MENTION = 0.2


def without_guests(table: Table, log: Log) -> Log:
    """Leave out such an id's events, which would make one history of many people's. It takes a name such as `0`."""
    counts = np.diff(log.offsets)
    busiest = int(counts.argmax())
    others = np.delete(counts, busiest)
    if not len(others) or counts[busiest] < max(_FEWEST_EVENTS, _TIMES_THE_NEXT * others.max()):
        return log
    user_id = log.user_ids[busiest]
    share = counts[busiest] / len(log)
    fact = f"The user {quoted(user_id)} has {share:.0%} of the events, and probably stands for all guests."
    if _GUEST.fullmatch(user_id):
        table.note(f"{fact} Those rows are left out.{other_users(table)}")
        table.skipped["with the id of all guests"] = int(counts[busiest])
        return log.where(log.users != busiest)
    if share >= _SHARE_TO_MENTION:
        table.note(f"{fact} If so, leave that id's cells empty.{other_users(table)}")
    return log
