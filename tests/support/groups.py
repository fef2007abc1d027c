"""Items in groups, which only their vectors reveal. A user keeps to one pair of groups."""

import json
import random

from support.logs import DAY, ODD_IDS, START

GROUPS = 12
TRAINED = [f"{group}-{member}" for group in range(GROUPS) for member in range(25)]
NEW = [f"{group}-{name}" for group in range(GROUPS) for name in ("new", ODD_IDS[group % len(ODD_IDS)] + "!")]
CONFIG = "codebooks = 8\nwidth = 32\nfeed_forward = 32\nwindow = 10\nepochs = 6\nbatch_events = 256\ndropout = 0.1\n"


def group_of(item_id):
    return int(item_id.partition("-")[0])


def pairs_of(item_ids):
    return {group_of(item_id) // 2 for item_id in item_ids}


def vector_of(item_id):
    centre, own = random.Random(group_of(item_id)), random.Random(item_id)
    return [round(centre.gauss(0, 1) + own.gauss(0, 0.2), 4) for _ in range(12)]


def write_items(path, item_ids, **changes):
    def record(item):
        return {
            "item_id": item,
            "title": f"Title {item}",
            "categories": [f"g{group_of(item)}"],
            "vector": vector_of(item),
        }

    path.write_text("".join(json.dumps(record(item) | changes) + "\n" for item in item_ids))
    return path


def group_rows(items=TRAINED, users=600):
    chance = random.Random(3)
    for user in range(users):
        own = [item for item in items if group_of(item) // 2 == user % (GROUPS // 2)]
        for day, item in enumerate(chance.sample(own, chance.choice([5, 8, 14]))):
            yield f"g{user}", item, START + (user + day) * DAY
