"""Putting plain events into a live index, and reading them out again."""

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.recent import user_mark
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import EventTypes
from nownext_core.recommend.evidence.changes import events_of_histories
from nownext_core.recommend.evidence.index import Counting, mark_number


def counting(**event_types):
    return Counting(ModelCard.model_construct(types=None, event_types=EventTypes(**event_types)))


def number_of(user_id):
    return mark_number(user_mark(user_id))


def events_of(rows):
    """A row is a user, an item, a time, and perhaps a type."""
    by_user = {}
    for user_id, *fields in rows:
        by_user.setdefault(user_id, []).append(Event(*fields))
    return events_of_histories({user_id: History.of(events) for user_id, events in by_user.items()})


def as_lists(sorted_lists):
    spans, rows = sorted_lists.lists
    return [list(map(tuple, rows[start:end].tolist())) for start, end, _ in spans]


def items_by_user(index, *user_ids):
    """Each user's items in order of time. It fails if the index has events of anyone else."""
    names = {number_of(user_id): user_id for user_id in user_ids}
    return {
        names[mark]: [index.item_ids[value >> 1].decode() for _, value in events]
        for mark, events in zip(index.marks.tolist(), as_lists(index.events), strict=False)
        if events
    }
