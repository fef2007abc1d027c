"""What the journal costs, and how fast it reports and restores.

python benchmarks/journal.py cost BUNDLE LOG     # It needs wrk, Redis and two cores.
python benchmarks/journal.py placements [--lists 10000000]
python benchmarks/journal.py restore LOG
"""

import argparse
import json
import os
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

import load
from harness import check, nownext, redis_server, server
from nownext_core.data.times import DAY, now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_service.journal.files import day_of
from nownext_service.journal.ownership import Journals
from nownext_service.journal.publishing import write
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import ERASURES, EVENTS, LISTS, MERGES
from nownext_service.journal.tidying import apply_erasures

SECONDS = 65  # More than a minute, so that publishing and live quality are in the figure.


def cost(folder: Path, bundle: Path, log_file: Path) -> None:
    """Two servers share one core at the same time, so that the machine's noise hits both alike."""
    log = read_log(log_file, LogOptions())
    chance = random.Random(0)
    events = ({"user_id": chance.choice(log.user_ids), "item_id": chance.choice(log.item_ids)} for _ in range(50_000))
    bodies = {"/recommend": ({"user_id": user} for user in log.user_ids), "/events": ({"events": [e]} for e in events)}
    first_core, *other_cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        urls = []
        for flag in (f"--journal={folder / 'journal'}", "--no-journal"):
            store = stack.enter_context(redis_server(folder))
            nownext("load", log_file, "--store", store, flag)
            os.sched_setaffinity(0, [first_core])
            url, process = stack.enter_context(server(f"--model=a={bundle}", "--store", store, flag))
            os.sched_setaffinity(0, other_cores)
            urls.append((url, process))
        for route, own in bodies.items():
            script = load.write_script(folder / "script.lua", own, route)
            used = [_cpu_seconds(process.pid) for _, process in urls]
            figures = [load.finish(running) for running in [load.start(url, script, 32, SECONDS) for url, _ in urls]]
            used = [_cpu_seconds(process.pid) - before for (_, process), before in zip(urls, used, strict=True)]
            check("no request failed", not any(one.refused or one.broken for one in figures))
            # The scheduler gives a process with more threads more of the core, so requests are counted by CPU time.
            with_journal, without = (one.requests / seconds for one, seconds in zip(figures, used, strict=True))
            print(
                f"{route}: {with_journal:,.0f} requests for a second of CPU, and {without:,.0f} without the journal: "
                f"{1 - with_journal / without:.1%} fewer. "
                f"Requests a second: {figures[0].rate:,.0f} and {figures[1].rate:,.0f}. "
                f"p99: {figures[0].p99:.0f} and {figures[1].p99:.0f} ms"
            )


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


def placements(folder: Path, lists: int) -> None:
    """A made-up week: ten lists of ten items for each user, and one event for every five lists.

    A quarter of the events name their list, a quarter are on an item of it, and half are on another item.
    """
    journal = Journals(folder).named("20260101-00000000")
    journal.about()
    snapshot = Snapshot(journal, 2, str(folder.with_name("scratch")))
    start = now() // DAY * DAY - 6 * DAY
    step = (now() - start) * 1000 // lists
    snapshot.run("CREATE MACRO item(n, place) AS 'sku-' || (hash(n, place) % 50000)")
    snapshot.run(f"CREATE MACRO person(n) AS 'user-' || (hash(n // 5) % {lists // 10})")
    snapshot.run(f"CREATE MACRO moment(n) AS make_timestamptz({start * 1000} + n * {step})")
    for day in range(7):
        numbers = f"range({day * lists // 7}, {(day + 1) * lists // 7}) numbers(n)"
        served = f"""
            SELECT left(md5(n::VARCHAR), 24) AS request_id, moment(n) AS timestamp, person(n) AS user_id,
                ['/recommend', '/similar', '/complements'][n % 3 + 1] AS route, 'page-' || n % 4 AS scenario,
                'default' AS experiment, 'a' AS arm, 'model-' || n // 5 % 2 AS model, 'v' AS model_version,
                50000 AS model_items, 'model' AS source, 10 AS item_count,
                [{", ".join(f"item(n, {place})" for place in range(10))}] AS item_ids
            FROM {numbers}"""
        events = f"""
            SELECT person(n) AS user_id, item(n, if(n % 20 < 10, 3, 99)) AS item_id, moment(n + 1) AS timestamp,
                'view' AS type, if(n % 100 = 0, 9.5, NULL)::DOUBLE AS value, NULL::VARCHAR AS timezone,
                NULL::VARCHAR AS event_id, if(n % 20 = 0, left(md5(n::VARCHAR), 24), NULL) AS request_id,
                moment(n + 1) AS recorded_at, true AS posted
            FROM {numbers} WHERE n % 5 = 0"""
        write(snapshot, LISTS, served, day_of(start + day * DAY), [])
        write(snapshot, EVENTS, events, day_of(start + day * DAY), [])
    merges = f"""SELECT 'user-' || n AS from_user_id, 'account-' || n AS into_user_id, moment(n) AS timestamp
                 FROM range({lists // 100}) numbers(n)"""
    write(snapshot, MERGES, merges, day_of(now()), [])
    erasures = """SELECT user_hash(kind || n) AS user_hash, 0 AS bucket, now() AS timestamp, now() AS until
                  FROM range(100) numbers(n), (VALUES ('account-'), ('user-')) kinds(kind)"""
    write(snapshot, ERASURES, erasures, day_of(now()), [])
    apply_erasures(journal)
    size = sum(file.size for file in journal.files(LISTS))
    print(f"{lists:,} lists take {size / lists:.0f} bytes each")

    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        found = json.loads(nownext("placements", "--journal", folder, "--json"))["placements"]
        seconds.append(time.perf_counter() - started)
    counted, clicked = (sum(row[name] for row in found) for name in ("lists", "clicked_lists"))
    print(f"{counted:,} lists, {clicked:,} clicked: {median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")


def restore(folder: Path, log_file: Path) -> None:
    journal = f"--journal={folder / 'journal'}"
    for command in (["load", log_file, "--no-journal"], ["load", log_file, journal], ["restore", journal]):
        with redis_server(folder) as store:
            started = time.perf_counter()
            said = nownext(*command, "--store", store)
            print(f"{command[0]} {command[-1]}: {time.perf_counter() - started:.1f} s. {said.strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for work, paths in ((cost, ("bundle", "log_file")), (placements, ()), (restore, ("log_file",))):
        command = commands.add_parser(work.__name__)
        command.set_defaults(work=work)
        for name in paths:
            command.add_argument(name, type=Path)
    commands.choices["placements"].add_argument("--lists", type=int, default=10_000_000)
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        arguments.pop("work")(Path(scratch), **arguments)


if __name__ == "__main__":
    main()
