"""A made-up booking site. Visitors come back to their own hotels, and most hotels are new each day."""

import random

from support.logs import DAY, START

DAYS, CITIES, HOTELS_A_DAY = 10, 6, 60
HEADER = ("user_id", "item_id", "timestamp", "event_type")
ITEM_HEADER = ("item_id", "title", "categories")
NEVER_SEEN = [f"quiet{city}" for city in range(CITIES)]
OFF_THE_FILE = "h9-0"


def event_rows(days=range(DAYS)):
    for day in days:
        chance = random.Random(day)
        for user in range(70):
            city = chance.randrange(CITIES)
            hotels = [f"h{day}-{n}" for n in range(city, HOTELS_A_DAY, CITIES)] + [f"old{city}"]
            hotel = chance.choice(hotels)
            time = START + day * DAY + 1000 * user
            for _ in range(6):
                time += chance.randrange(10, 100)
                yield f"{day}-{user}", hotel, time, chance.choices(["view", "View", "book"], [6, 1, 2])[0]
                hotel = hotel if chance.random() < 0.7 else chance.choice(hotels)
            if user % 10 == 0:
                yield f"{day}-{user}", hotel, time + 1, "return"


def item_rows():
    cities = {f"h{day}-{n}": n % CITIES for day in range(DAYS) for n in range(HOTELS_A_DAY)}
    cities |= {f"{kind}{city}": city for kind in ("old", "quiet") for city in range(CITIES)}
    del cities[OFF_THE_FILE]
    return [(hotel, f"Hotel in city{city}", f"city{city}") for hotel, city in cities.items()]
