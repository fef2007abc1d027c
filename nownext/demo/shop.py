"""A made-up corner shop, whose customers have daily and weekly habits."""

import csv
import random
from pathlib import Path

from nownext_core.data.times import DAY, HOUR, MINUTE, SECOND, format_time

CUSTOMERS = 600
WEEKS = 12
SHELVES = {
    "breakfast": "Espresso, Flat white, Croissant, Porridge, Orange juice, Bagel, Granola, Green tea, Banana, Yoghurt",
    "lunch": "Tomato soup, Club sandwich, Falafel wrap, Greek salad, Sushi box, Burrito, Quiche, Iced tea, Panini",
    "evening": "Margherita pizza, Red wine, Thai curry, Lasagne, Pale ale, Ramen, Ice cream, Popcorn, Risotto",
    "brunch": "Pancakes, Weekend paper, Eggs Benedict, Fresh flowers, Sourdough loaf, Waffles, Smoked salmon",
    "barbecue": "Charcoal, Veggie burgers, Sausages, Corn on the cob, Lemonade, Halloumi, Watermelon, Cider",
}
TITLES = {shelf: titles.split(", ") for shelf, titles in SHELVES.items()}
ITEM_IDS = {title: str(101 + number) for number, title in enumerate(t for ts in TITLES.values() for t in ts)}
SCENARIO = "veggie-deals"
SCENARIO_FIELDS = {"filter": "vegetarian and price < 6", "max_per": {"brand": 2}, "fields": ["price", "brand"], "k": 5}

_BRANDS = ("House", "Harbour", "Meadow", "Orchard")
_MEAT_AND_FISH = [
    "Club sandwich",
    "Sushi box",
    "Burrito",
    "Lasagne",
    "Ramen",
    "Eggs Benedict",
    "Smoked salmon",
    "Sausages",
]
_WEEKDAY_VISITS = (("breakfast", 8), ("lunch", 12.5), ("evening", 19.5))  # A shelf, and its hour in UTC.
_WEEKEND_VISITS = (("brunch", 9.5), ("barbecue", 14), ("evening", 19.5))


def _attributes(title: str) -> tuple[float, str, bool]:
    chance = random.Random(title)
    return chance.randrange(15, 90, 5) / 10, chance.choice(_BRANDS), title not in _MEAT_AND_FISH


def _weekday(day: int) -> int:
    """Monday is 0."""
    return (day + 3) % 7  # 1 January 1970 was a Thursday.


def write_shop(log: Path, items: Path, today: int) -> None:
    """`today` is in days since 1970. The log ends last Sunday, so that every day trains the same model."""
    monday = today - _weekday(today)
    with items.open("w", newline="", encoding="utf-8") as file:
        rows = [(ITEM_IDS[title], title, shelf, *_attributes(title)) for shelf in TITLES for title in TITLES[shelf]]
        csv.writer(file).writerows([("item_id", "title", "categories", "price", "brand", "vegetarian"), *rows])
    chance = random.Random(7)
    with log.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("user_id", "item_id", "timestamp"))
        for customer in range(1, CUSTOMERS + 1):
            favourites = {shelf: chance.sample(titles, 2) for shelf, titles in TITLES.items()}
            for day in range(monday - 7 * WEEKS, monday):
                for shelf, hour in _WEEKEND_VISITS if _weekday(day) >= 5 else _WEEKDAY_VISITS:
                    if chance.random() < 0.2:
                        title = chance.choices([*favourites[shelf], chance.choice(TITLES[shelf])], (6, 2.5, 1.5))[0]
                        time = day * DAY + int(hour * HOUR + chance.gauss(0, 35 * MINUTE)) // SECOND * SECOND
                        writer.writerow((customer, ITEM_IDS[title], format_time(time)))
