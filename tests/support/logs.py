"""Small logs with planted patterns."""

import csv
import random

START = 1_704_067_200  # Monday, 1 January 2024, in seconds.
HOUR, DAY = 3600, 86_400
MEALS = {"night": 1, "breakfast": 7, "lunch": 13, "dinner": 19}
ODD_IDS = ["0108775015", "007", "7", "9007199254740993", "kg/s", "}x{", "A", "a", 'ü,"ñ"', "<img onerror=x>"]
SHOP_ITEMS = [*ODD_IDS, *(f"i{number}" for number in range(70))]


def write_csv(path, rows, header=("user_id", "item_id", "timestamp")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def meal_time(day, meal, chance):
    return START + day * DAY + MEALS[meal] * HOUR + chance.randrange(-1800, 1800)


def meal_rows(users=300, events=16):
    """Each event's item is named by its time of day, and that is drawn afresh: order says nothing."""
    chance = random.Random(1)
    for user in range(users):
        for day in sorted(chance.sample(range(60), events)):
            meal = chance.choice(list(MEALS))
            yield f"u{user}", meal, meal_time(day, meal, chance)


def shop_rows(users=250, items=SHOP_ITEMS, seed=2):
    """Users walk along the items without repeats, in whole days, with ties. Some outgrow the tiny window."""
    chance = random.Random(seed)
    for user in range(users):
        position, day = chance.randrange(len(items)), chance.randrange(300)
        for _ in range(chance.choice([3, 5, 8, 12, 26])):
            position, day = position + chance.choice([1, 1, 1, 2, 3]), day + chance.choice([0, 1, 2, 9, 40])
            yield f"u{user}", items[position % len(items)], START + day * DAY


def shop_item_rows():
    for number, item_id in enumerate(SHOP_ITEMS):
        yield item_id, f"Title of {item_id}", ("even" if number % 2 == 0 else "odd") + ("|first" if number < 4 else "")


def events_of(log):
    return [(log.user_ids[u], log.item_ids[i], t) for u, i, t in zip(log.users, log.items, log.times, strict=True)]


def visits(days, items=40):
    """New users each day, who go from each item to the next."""
    for day in days:
        chance = random.Random(day)
        for user in range(40):
            first, time = chance.randrange(items), START + day * DAY + 600 * user
            yield from ((f"{day}-{user}", f"p{(first + n) % items}", time + n) for n in range(5))


def messy_log(path):
    """Write a log with types, baskets, duplicates, returns, missing time zones, and some shared event ids."""
    chance = random.Random(3)
    rows = []
    for user in range(300):
        item, time = chance.randrange(60), START + chance.randrange(30 * DAY)
        for _ in range(chance.randint(1, 20)):
            item, time = (item + chance.choice([0, 1, 1, 2])) % 60, time + chance.choice([0, 0, 70, HOUR, DAY])
            kind, zone = chance.choice(["view", "view", "purchase"]), chance.choice(["", "+02:00", "Asia/Tokyo"])
            event_id = chance.choice(["", f"e{len(rows)}"]) if len(rows) % 200 else "shared"
            row = f"u{user}", f"i{item}", time, kind, item + 0.5, zone, event_id, chance.choice([1] * 20 + [-1])
            rows += [row] * chance.choice([1] * 20 + [2])
    chance.shuffle(rows)
    return write_csv(
        path, rows, ("user_id", "item_id", "timestamp", "type", "value", "timezone", "event_id", "quantity")
    )
