"""The two neighbour baselines, on cases that are worked out by hand."""

from math import exp, log, sqrt

import numpy as np
import pytest

from nownext_core.evaluation.baselines.baskets import UserNeighbours
from nownext_core.evaluation.baselines.sessions import SessionNeighbours
from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.event_types import EventTypes
from support.logs import START, write_csv

AT = 100


def scores_for_me(tmp_path, baskets, make, **settings):
    """`baskets` has, by user, the items at each second."""
    rows = [(user, item, START + time) for user, own in baskets.items() for time in own for item in own[time]]
    events = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    start = events.offsets[events.user_ids.index("me")]
    end = start + sum(len(items) for time, items in baskets["me"].items() if time < AT)
    items, scores = make(Timeline(events, EventTypes())).scores(start, end, (START + AT) * 1000, **settings)
    return {events.item_ids[item]: score for item, score in zip(items, scores, strict=True) if score}


@pytest.mark.parametrize("later", [{}, {"late": {AT: "b", AT + 1: "z"}}])
def test_session_neighbours(tmp_path, later):
    histories = {"one": {1: "b", 2: "x", AT + 5: "z"}, "two": {3: "a", 4: "y"}, "me": {5: "a", 6: "b"}, **later}

    def make(timeline):
        return SessionNeighbours(timeline, np.zeros(len(timeline.log.item_ids), dtype=np.int64))

    found = scores_for_me(tmp_path, histories, make, history_decay=2, half_life=10, distance_decay=4)
    one = 1 / sqrt(2) * 0.5 ** (5 / 10)  # It shares the last item, five events ago.
    two = exp(-1 / 2) / sqrt(2) * 0.5 ** (3 / 10) * exp(-1)  # It shares only the item before that.
    me = (1 + exp(-1 / 2)) / sqrt(2)
    step = exp(-1 / 4)
    assert found == pytest.approx({"b": one + me, "x": one * step, "a": two + me * step, "y": two * step})


def test_session_neighbours_prefer_a_rare_item(tmp_path):
    histories = {"one": {1: "x", 2: "a", 3: "y"}, "me": {5: "a"}}

    def make(timeline):
        return SessionNeighbours(timeline, np.array([{"x": 99}.get(item, 0) for item in timeline.log.item_ids]))

    found = scores_for_me(tmp_path, histories, make, history_decay=2, half_life=10, distance_decay=4)
    assert found["y"] / found["x"] == pytest.approx(1 + log(100))


@pytest.mark.parametrize("later", [{}, {"twin": {AT: "a", AT + 1: "abz"}}])
def test_user_neighbours(tmp_path, later):
    """Two baskets make two groups, which weigh 0.5 / 2 and 1 / 2."""
    baskets = {"near": {1: "ax", 2: "ab", AT + 5: "z"}, "far": {3: "yw"}, "me": {5: "a", 6: "ab"}, **later}
    settings = {"basket_decay": 0.9, "group_decay": 0.5, "neighbours": 1, "own_share": 0.8}
    found = scores_for_me(tmp_path, baskets, UserNeighbours, **settings)
    assert found == pytest.approx({"a": 0.75, "b": 0.5, "x": 0.2 * 0.25})
