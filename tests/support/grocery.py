"""A grocery whose baskets follow recipes. Of two pastas or two sauces, no one buys both."""

import random

from support.logs import DAY, START

MEALS = [(f"pasta-{n}", f"sauce-{n}") for n in range(10)]
YOGURTS = [f"yogurt-{n}" for n in range(24)]
HEADER = ("item_id", "title", "categories", "brand", "price", "organic")
UNSOLD = "yogurt-new"


def item_rows():
    yield "milk", "Milk", "Dairy", "House", 0.9, False
    for number, item_id in enumerate([*YOGURTS, UNSOLD]):
        yield item_id, item_id.title(), "Dairy|Yogurt", f"Brand {number % 4}", 1 + number % 7 / 2, number % 3 == 0
    for meal in MEALS:
        for item_id in meal:
            yield item_id, item_id.title(), item_id.partition("-")[0].title(), "", 2, False


def event_rows():
    """Whoever buys a pasta buys its sauce next. Most baskets have milk."""
    chance = random.Random(4)
    for user in range(200):
        for day in sorted(chance.sample(range(60), 5)):
            pasta, sauce = chance.choice(MEALS)
            basket = [chance.choice(YOGURTS), pasta, *["milk"] * (chance.random() < 0.7), sauce]
            for minute, item_id in enumerate(basket):
                yield f"c{user}", item_id, START + day * DAY + 60 * minute
