"""A habit that lies beyond the network's window."""

import random

import pytest

import nownext
from support.logs import DAY, START, write_csv


def rows():
    """Each customer has a staple of their own, which they buy every 30th day. Their other days are noise."""
    chance = random.Random(0)
    for user in range(150):
        phase = chance.randrange(30)
        for day in range(200):
            if day % 30 == phase or chance.random() < 0.4:
                yield user, f"staple {user % 75}" if day % 30 == phase else chance.randrange(400), START + day * DAY


@pytest.mark.slow
@pytest.mark.thorough
def test_a_staple_comes_first_when_it_is_due(tmp_path):
    config = {"window": 4, "layers": 1, "exclude_seen": False}
    log = write_csv(tmp_path / "log.csv", rows())
    run = nownext.train(log, tmp_path / "run", preset="tiny", config=config, epochs=1)
    recommender = nownext.Recommender(run.export(tmp_path / "bundle"))
    recommender.add_events(log)

    def staple(today):
        days = [day for day in range(today) if day % 30 == 0 or day % 5 < 2]
        history = [{"item_id": str(day) if day % 30 else "staple 7", "timestamp": START + day * DAY} for day in days]
        items = recommender.recommend(history, at=START + today * DAY, k=1000).items
        return next((place, item.score) for place, item in enumerate(items) if item.item_id == "staple 7")

    due, early = staple(180), staple(163)
    assert due[0] == 0
    assert due[1] > early[1] + 1
