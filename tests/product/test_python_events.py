"""Events that a program gives to a Recommender, as the records of a table."""

import pandas as pd

from support.logs import START
from support.starter import starter_shop


def test_a_gap_in_a_table_is_no_value_and_a_bad_event_rejects_only_itself(tmp_path):
    shop = starter_shop(tmp_path)
    table = pd.DataFrame({"item_id": ["tea", "jam"], "timestamp": START, "type": ["buy", None], "value": [None, 4.5]})
    records = table.to_dict("records")
    events = [{**record, "user_id": user, "event_id": pd.NA} for record in records for user in "uv"]
    bad = [{"user_id": "u", "itme_id": "mug"}, {"user_id": "undefined", "item_id": "mug"}]
    reply = shop.add_events([*bad, *events])
    assert reply.accepted == 4
    assert [(r.index, r.code) for r in reply.rejected] == [(0, "unknown_field"), (1, "placeholder_id")]
    assert "jam" in [item.item_id for item in shop.recommend(records[:1], at=START + 60).items]
