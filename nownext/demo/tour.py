"""What the demo prints."""

import json
import shlex
from itertools import zip_longest
from urllib.parse import urlencode

import numpy as np
from rich.console import Console
from rich.table import Table

from nownext.demo.preparation import ARMS, Prepared
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.log import Log
from nownext_core.data.log_records import PackedLog
from nownext_core.data.times import DAY, HOUR, format_time
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.util.progress import printable_line

_MORNING, _EVENING = 8 * HOUR, 20 * HOUR


def _typical_user(log: Log) -> int:
    return int(np.argsort(np.diff(log.offsets), kind="stable")[len(log.user_ids) * 3 // 4])


def _next_weekday(log: Log) -> int:
    day = np.busday_offset(np.datetime64(int(log.times.max()) // DAY + 1, "D"), 0, roll="forward")
    return int(day.astype(np.int64)) * DAY


def show_lists(prepared: Prepared) -> None:
    log = prepared.log
    user, day = _typical_user(log), _next_weekday(log)
    history = PackedLog(log).history(user, log.offsets[user], log.offsets[user + 1])
    table, columns, remarks = Table(), [], []
    for name, folder in reversed(prepared.bundles.items()):
        recommender = Recommender(Bundle(folder))
        recommender.catalogue.update(prepared.catalogue)
        for label, hour in (("morning", _MORNING), ("evening", _EVENING)):
            table.add_column(f"{name}: {label}\n{hour // HOUR:02}:00 UTC")
            (result,) = recommender.recommend([Request(RecommendOptions(k=5), history, day + hour)])
            columns.append([printable_line(item.get("title", item["item_id"])[:60]) for item in result["items"]])
        remarks.append(f"{name} is {ARMS[name]}, with test NDCG@10 {recommender.card.metrics['ndcg@10']:.3f}")
    for row in zip_longest(*columns):
        table.add_row(*row)
    output = Console(markup=False, highlight=False, emoji=False)
    print(f"\nThe next items for user {printable_line(log.user_ids[user])} on {format_time(day)[:10]}:", flush=True)
    output.print(table)
    print("; ".join(remarks) + ".")
    if recommender.card.resolution.step >= DAY:
        print("This log has no times of day, so morning and evening are the same to its models.")


def show_next_steps(prepared: Prepared, url: str, storefront_url: str | None, *, visitors: bool) -> None:
    log = prepared.log
    at = format_time(_next_weekday(log) + _MORNING)
    user_id = log.user_ids[_typical_user(log)]
    body = {"user_id": user_id, "k": 5, "at": at, "model": "time"}
    print(f"\nServing on {url}. Ctrl-C stops it.")
    print("Each user gets one of the two models, unless a request names one.")
    if storefront_url:
        print(f"Click around in its storefront, and see the lists follow: {storefront_url}")
    print(f"Drag the request time in the console: {url}/#playground?{urlencode({'user': user_id, 'at': at})}")
    if visitors:
        print(f"Simulated visitors, who are no real people, are filling {url}/#experiment")
    else:
        print("With --visitors, simulated visitors fill its experiment page.")
    print("Or try:\n")
    print(_curl(url, body), flush=True)
    if prepared.scenario:
        print(f"The same under a shop's rules, which are at {url}/scenarios/{prepared.scenario}:\n")
        print(_curl(url, {**body, "scenario": prepared.scenario}), flush=True)


def _curl(url: str, body: object) -> str:
    return f"curl {url}/recommend -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}\n"
