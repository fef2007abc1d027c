"""A shop whose products keep changing, so that most of its last events are on items that training never saw."""

import random

from support.logs import START

KINDS = ["yogurt", "banana", "soap", "coffee", "candle", "sock"]
HEADER = ("item_id", "title", "categories", "brand", "price")
USERS = 2400
WAVES = 20
END = START + USERS * 600


def item_rows():
    for kind in KINDS:
        for number in range(WAVES + 4):
            yield (
                f"{kind}-{number}",
                f"{kind} number {number}",
                kind.title(),
                f"Brand {number % 3}",
                1 + KINDS.index(kind),
            )


def event_rows():
    """A visitor looks at three or four products of one kind that are on sale at the time, in the order of a page."""
    chance = random.Random(7)
    for user in range(USERS):
        kind = chance.choice(KINDS)
        first = user * WAVES // USERS + chance.randrange(2)
        for step in range(chance.randint(3, 4)):
            yield f"v{user}", f"{kind}-{first + step}", START + 600 * user + 20 * step
