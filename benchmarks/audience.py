"""How many of an item's next buyers `audience` finds, beside two simple rules; and what `min_new` costs and gains.

The bundle must come from `train --no-refit` on this log. The audiences are chosen where its test begins.
"""

import argparse
from pathlib import Path

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.log_records import PackedLog
from nownext_core.data.times import DAY, parse_duration
from nownext_core.evaluation.metrics import Requests, summarise
from nownext_core.logs.reader import read_log
from nownext_core.model.counts import NO_COUNTS
from nownext_core.recommend.audience import Audience
from nownext_core.recommend.evidence.index import Events, LiveIndex
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request


def audiences(recommender, log, period, item_count, share):
    at = recommender.card.tested_from - 1
    packed = PackedLog(log)
    is_past = log.times <= at
    is_next = ~is_past & (log.times <= at + period)
    users = np.unique(log.users[is_past])
    histories = [packed.history(user, *log.offsets[user : user + 2]).until(at) for user in users]
    top = int(share * len(users))
    categories = [recommender.catalogue.values(i, ["categories"])["categories"] or [""] for i in log.item_ids]

    def counts(events):
        return np.bincount(log.users[events], minlength=len(log.user_ids))[users]

    # A shop runs campaigns for items that sell, so items are drawn by their sales in the period before.
    sales = np.bincount(log.items[is_past & (log.times > at - period)], minlength=len(log.item_ids))
    found = {}
    buyer_count = expected = 0
    items = np.random.default_rng(0).choice(len(sales), item_count, replace=False, p=sales / sales.sum())
    audience = Audience(recommender, [log.item_ids[item] for item in items], recommender.card.usual_type(), at, period)
    for start in range(0, len(users), 500):
        audience.add(histories[start : start + 500])
    periods = {days: np.flatnonzero(is_past & (log.times > at - days * DAY)) for days in (7, 30, 90, 365)}
    activity = {days: counts(events) for days, events in periods.items()}
    categories = np.unique([own[-1] for own in categories], return_inverse=True)[1]
    for item, probabilities in zip(items, audience.probabilities(), strict=True):
        scores = {"audience": probabilities}
        for days, events in periods.items():
            events = events[(categories == categories[item])[log.items[events]]]
            by_category = counts(events) + activity[days] / (activity[days].max() + 1)
            scores[f"most active, {days} days"] = activity[days]
            scores[f"its category, {days} days"] = by_category
            scores[f"the item, then its category, {days} days"] = (
                1e4 * counts(events[log.items[events] == item]) + by_category
            )
        is_buyer = np.isin(users, log.users[is_next & (log.items == item)])
        buyer_count += is_buyer.sum()
        expected += scores["audience"].sum()
        for name, own in scores.items():
            found[name] = found.get(name, 0) + is_buyer[np.argsort(-own, kind="stable")[:top]].sum()
    print(f"The best {top:,} of {len(users):,} users. {buyer_count} buyers came, and {expected:.0f} were expected.")
    for name, count in sorted(found.items(), key=lambda pair: -pair[1]):
        print(f"{name}: {count} ({count / buyer_count:.1%})")


def min_new(recommender, log, count):
    packed = PackedLog(log)
    requests = Requests(log, recommender.card.split_log(log).test).sample(count)
    firsts = requests.firsts
    numbers = {item_id: number for number, item_id in enumerate(log.item_ids)}
    is_new = log.first_interactions[requests.cases.targets] >= requests.cases.ends
    for least in (0, 3):
        options = RecommendOptions(k=10, min_new=least)
        asked = zip(log.users[firsts.targets], firsts.starts, firsts.ends, log.times[firsts.targets], strict=True)
        results = recommender.recommend(Request(options, packed.history(*own), int(at)) for *own, at in asked)
        lists = np.array([[numbers.get(item["item_id"], -1) for item in result["items"]] for result in results])
        own = [np.isin(row, log.items[a:b]).mean() for row, a, b in zip(lists, firsts.starts, firsts.ends, strict=True)]
        ranks = requests.ranks(lists)
        print(
            f"min_new {least}: {np.mean(own):.0%} own items, NDCG@10 {summarise(ranks)['ndcg@10']:.4f}, "
            f"{(ranks[~is_new] <= 10).sum()} repeats and {(ranks[is_new] <= 10).sum()} first purchases found"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["audience", "min-new"])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--within", type=parse_duration, default=7 * DAY)
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--share", type=float, default=0.05, help="Of the users, in an audience.")
    parser.add_argument("--requests", type=int, default=2000)
    arguments = parser.parse_args()
    recommender = Recommender(Bundle(arguments.bundle))
    log = recommender.card.readable(read_log(arguments.log, recommender.card.log_options))
    index = LiveIndex(recommender.counting)  # Each request sees only what came before it.
    index.add(Events.of(log))
    recommender.follow(index)
    recommender.model.reranker.counts = NO_COUNTS  # They are from the log's end.
    if arguments.what == "audience":
        audiences(recommender, log, arguments.within, arguments.items, arguments.share)
    else:
        min_new(recommender, log, arguments.requests)


if __name__ == "__main__":
    main()
