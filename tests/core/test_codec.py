from hypothesis import given
from hypothesis import strategies as st

from nownext_core.data.columns import StoredColumns
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import END_OF_TIME
from nownext_core.data.timezones import LARGEST_OFFSET, format_offset, parse_timezone

TEXTS = st.sampled_from(["a", "0", "ÿþý", "\0", "interaction", "用户"])
VALUES = st.none() | st.floats(allow_nan=False, allow_infinity=False)
ZONES = st.none() | st.sampled_from(["UTC", "America/Argentina/Buenos_Aires", "-03:30"])
EVENTS = st.builds(Event, TEXTS, st.integers(0, END_OF_TIME - 1), TEXTS, VALUES, ZONES, st.none() | TEXTS)


@given(st.lists(EVENTS, min_size=1, max_size=6))
def test_events_come_back_exactly(events):
    history, ordered = History.of(events), sorted(events, key=lambda event: event.time)
    assert history.events() == ordered
    assert (history.oldest_time, history.newest_time) == (ordered[0].time, ordered[-1].time)
    assert history.newest(2).events() == ordered[-2:]
    columns = StoredColumns(history.fields())
    labels = (
        [names[number] for number in numbers] for names, numbers in (columns.type_labels, columns.timezone_labels)
    )
    assert list(zip(columns.times, *labels, strict=True)) == [(e.time, e.type, e.timezone or "") for e in ordered]
    assert [value if value == value else None for value in columns.values] == [event.value for event in ordered]


def test_the_stored_form_of_an_extension_is_fixed():
    packed = History.of([Event("b", 255, "buy", -2.0, "+05:30", "k")]).packed
    assert packed == b"\xffb\xfebuy\xfe0000000000ff\xfdv-2\xfdz+05:30\xfdik\xfd"


@given(st.integers(-LARGEST_OFFSET, LARGEST_OFFSET))
def test_minutes_become_an_offset_that_means_the_same(minutes):
    text = parse_timezone(format_offset(minutes))
    assert int(text[0] + "1") * (60 * int(text[1:3]) + int(text[4:])) == minutes
