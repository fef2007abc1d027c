"""Every row of the table of optional fields reaches all that must carry it."""

import pytest

from nownext_core.api.events import HistoryEvent
from nownext_core.data.events import Event
from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.data.history import History
from nownext_core.data.log_records import LogRecords
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.logs.records import EVENT_COLUMNS, record_file
from support.logs import write_csv

TIME = 1_700_000_000_000
each_field = pytest.mark.parametrize("field", OPTIONAL_FIELDS, ids=lambda field: field.name)


def content_of(field):
    return 2.5 if field.is_number else "Europe/Berlin"


def event_with(field):
    return Event("tea", TIME)._replace(**{field.name: content_of(field)})


def events_in(log):
    return History(b"".join(LogRecords(log).of(slice(None)))).events()


def test_the_table_lists_an_events_optional_fields_and_each_has_its_own_tag():
    assert Event._fields == ("item_id", "time", "type", *(field.name for field in OPTIONAL_FIELDS))
    assert len({field.tag for field in OPTIONAL_FIELDS if len(field.tag) == 1}) == len(OPTIONAL_FIELDS)


@each_field
def test_a_field_that_a_caller_sends_is_stored_and_returned(field):
    sent = HistoryEvent.model_validate({"item_id": "tea", "timestamp": TIME, field.name: content_of(field)})
    (stored,) = History.of([sent.event_at(TIME)]).events()
    assert stored == event_with(field)
    assert stored.as_json()[field.name] == content_of(field)


@each_field
def test_a_column_is_found_by_its_usual_name_or_by_its_flag(tmp_path, field):
    rows = [("u", "tea", TIME, content_of(field)), ("u", "jam", TIME + 1, "")]
    for name, options in ((field.log_names[0].split()[0], {}), ("other", {field.option: "other"})):
        log = read_log(write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", name)), LogOptions(**options))
        assert events_in(log) == [event_with(field), Event("jam", TIME + 1)]
        assert list(log.optional) == [field]


@each_field
def test_a_dump_keeps_a_field(tmp_path, field):
    with record_file(tmp_path / "events.parquet", EVENT_COLUMNS) as write:
        write([{"user_id": "u", **event_with(field).as_json()}])
    assert events_in(read_log(tmp_path / "events.parquet", LogOptions())) == [event_with(field)]
