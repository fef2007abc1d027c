"""A random log, written in a random layout, reads back the same."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import duckdb
import pytest

from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.logs import ODD_IDS, events_of

IDS = [*ODD_IDS, "a;b", "a|b", "a\tb", "it's", "#1", "two\nlines", "日本語", "=1+1", "back\\slash"]
NAMES = [
    ["user_id", "userId", "visitorid", "SessionId", "Customer ID", "USER_ID"],
    ["item_id", "asin", "StockCode", "product_id", "movieId", "item_id:token"],
    ["timestamp", "created_at", "Event Time", "datetime", "InvoiceDate"],
]
ZONE = "America/New_York"
TIME_FORMS = [
    lambda t: int(t.timestamp()),
    lambda t: t.timestamp(),
    lambda t: int(t.timestamp()) * 10**3,
    lambda t: int(t.timestamp()) * 10**6,
    lambda t: int(t.timestamp()) * 10**9,
    lambda t: t.isoformat().replace("+00:00", "Z"),
    lambda t: t.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
    lambda t: t.strftime("%Y-%m-%d %H:%M:%S+00"),
    lambda t: t.strftime("%Y-%m-%d %H:%M:%S.%f UTC"),
    lambda t: t.astimezone(ZoneInfo(ZONE)).strftime("%Y-%m-%d %H:%M:%S"),
    lambda t: t.astimezone(ZoneInfo(ZONE)).strftime("%d/%m/%Y %H:%M:%S"),
    lambda t: t.astimezone(ZoneInfo(ZONE)).strftime("%m/%d/%Y %I:%M:%S %p"),
]


def random_events(chance):
    # Afternoons avoid the hour that daylight saving repeats, and the 20th settles day and month.
    first = datetime(2024, 1, 20, 15, tzinfo=UTC)
    moments = [first, *(first + timedelta(chance.randrange(300), chance.randrange(9000)) for _ in range(8))]
    return [("u", "i", first), *((chance.choice(IDS), chance.choice(IDS), chance.choice(moments)) for _ in range(40))]


def as_delimited(chance, header, rows):
    text = io.StringIO(newline="")
    writer = csv.writer(
        text,
        delimiter=chance.choice(",;\t|"),
        lineterminator=chance.choice(["\n", "\r\n"]),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    )
    writer.writerows([*chance.choice([[], [["Export"], []], [["Sales, 2024", "", "", ""]]]), header])
    for row in rows:
        writer.writerows([row, *chance.choices([[], [[]], [[""] * 4]], [20, 1, 1])[0]])
    return chance.choice(["", "\ufeff"]) + text.getvalue()


def write_in_some_layout(chance, events, folder):
    form, order = chance.choice(TIME_FORMS), chance.sample(range(4), 4)
    names = [*map(chance.choice, NAMES), "rating"]
    header = [names[column] for column in order]
    rows = [[(user, item, form(time), 4.5)[column] for column in order] for user, item, time in events]
    kind = chance.choice(["csv", "csv", "csv", "jsonl", "parquet"])
    lines = "".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    if kind == "parquet":
        (folder / "source").write_text(lines)
        types = {
            name: {str: "VARCHAR", int: "BIGINT", float: "DOUBLE"}[type(v)]
            for name, v in zip(header, rows[0], strict=True)
        }
        duckdb.sql(f"COPY (FROM read_json('{folder}/source', columns={types})) TO '{folder}/log.parquet'")
        return folder / "log.parquet"
    content = (as_delimited(chance, header, rows) if kind == "csv" else lines).encode()
    path = folder / f"log.{kind}{chance.choice(['', '.gz'])}"
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize("seed", range(80))
def test_a_log_reads_back_from_any_layout(tmp_path, seed):
    chance = random.Random(seed)
    events = random_events(chance)
    log = read_log(write_in_some_layout(chance, events, tmp_path), LogOptions(timezone=ZONE))
    distinct = [(user, item, int(time.timestamp()) * 1000) for user, item, time in dict.fromkeys(events)]
    assert events_of(log) == sorted(distinct, key=lambda event: (event[0], event[2]))
    assert sum(log.reading.skipped.values()) == len(events) - len(distinct)
