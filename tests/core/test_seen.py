from hypothesis import given
from hypothesis import strategies as st

from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History
from nownext_core.data.seen import Seen

IDS = st.text("a0é", min_size=1, max_size=5)
TYPES = st.sampled_from([DEFAULT_TYPE, "a", "a0aa"])


@given(
    st.lists(st.builds(Event, IDS, st.integers(0, 2**20), TYPES, st.none() | st.just(1.5)), min_size=1),
    st.lists(IDS),
)
def test_seen_equals_a_set_of_the_historys_items(events, others):
    seen = Seen(History.of(events))
    expected = {event.item_id for event in events}
    for item_id in (*others, "a0aa", *(event.item_id for event in events)):
        assert (item_id in seen) == (item_id in expected)


def test_ids_that_all_end_alike_stop_costing_a_scan_each():
    events = [Event(f"{number}.html", number) for number in range(1, 100, 2)]
    seen = Seen(History.of(events))
    assert [number for number in range(200) if f"{number}.html" in seen] == list(range(1, 100, 2))
    assert "_parsed" in vars(seen)
