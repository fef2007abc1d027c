# %% [markdown]
# # From a table to recommendations
# Run this file in an empty folder, or paste its cells into a notebook. It needs pandas and nownext's `[train]`.

# %% A made-up log: each customer has one drink in the morning and another in the evening.
import random

import pandas as pd

import nownext

MENU = {8: ["espresso", "green tea", "orange juice"], 20: ["red wine", "pale ale", "lemonade"]}
chance, first_day, rows = random.Random(0), pd.Timestamp("2026-01-01", tz="UTC"), []
for customer in range(200):
    usual = {hour: chance.choice(drinks) for hour, drinks in MENU.items()}
    for day in range(20):
        hour = chance.choice(list(MENU))
        rows.append((customer, usual[hour], first_day + pd.Timedelta(days=day, hours=hour)))
events = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])

# %% Train, and compare the model with a baseline.
run = nownext.train(events, out="runs/drinks", preset="tiny", epochs=6)
figures = run.evaluate(events)
baseline = figures["baselines"]["own_frequent"]
print(f"NDCG@10 is {figures['ndcg@10']:.3f}. A customer's most frequent items get {baseline['ndcg@10']:.3f}.")

# %% Export, and ask for one customer's next drink at two times of day. A bundle needs no PyTorch.
recommender = nownext.Recommender(run.export("bundles/drinks"))
recommender.add_events(events)  # What everyone does, up to now.
history = events[events.user_id == 0][["item_id", "timestamp"]].to_dict("records")
for at in ("2026-01-21T08:00:00Z", "2026-01-21T20:00:00Z"):
    print(at, recommender.recommend(history=history, at=at, k=1).items[0].item_id)
