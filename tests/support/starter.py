"""A shop in this process, on a starter bundle, which needs no training."""

import nownext
from nownext_core.bundle.starter import write_starter
from nownext_core.data.times import now


def starter_shop(folder, items=(), sessions=(), **flags):
    """Each session is one user's items, a minute apart. They all end within the last hour."""
    write_starter(folder / "starter", **flags)
    shop = nownext.Recommender(folder / "starter")
    if items:
        shop.put_items(items)
    events = [{"user_id": f"u{n}", **event} for n, own in enumerate(sessions) for event in history(*own, ago=600 + n)]
    if events:
        shop.add_events(events)
    return shop


def history(*item_ids, ago=10):
    end = now() // 1000 - ago
    return [{"item_id": i, "timestamp": end - 60 * (len(item_ids) - n)} for n, i in enumerate(item_ids, 1)]


def ids_of(reply):
    return [item.item_id for item in reply.items]
