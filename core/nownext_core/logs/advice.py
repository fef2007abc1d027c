"""Notes about columns that were left unused, though the result would probably be better with them."""

import re
import shlex
from collections.abc import Collection

import numpy as np

from nownext_core.data.catalogue import covers
from nownext_core.data.events import RETURN_TYPE
from nownext_core.data.fields import VALUE
from nownext_core.data.log import Log
from nownext_core.data.times import DAY
from nownext_core.errors import quoted
from nownext_core.logs.columns import plain
from nownext_core.logs.names import BARCODES, ITEM_ID, LIKELY, TYPES_OF_RECORD
from nownext_core.logs.source import CLOCK, DATE, Column, looks_like_a_time
from nownext_core.logs.table import Table
from nownext_core.util.progress import counted

_SHARE_WITHOUT_USER = 0.25
_TIMES_TO_LOOK_AT = 10_000


def likely(table: Table, role: str) -> list[Column]:
    return [column for column in table.unused() if re.search(LIKELY[role], plain(column.name)) and not column.whole]


def suggest(flag: str, names: list[str]) -> str:
    return " or ".join(shlex.join([flag, name]) for name in names[:3])


def other_users(table: Table) -> str:
    """A sentence with a space before it, or nothing."""
    others = [column.name for column in likely(table, "user") if column.name in table.source.samples]
    return f" Another column may fit better: try {suggest('--user-col', others)}." if others else ""


def advise_on_log(table: Table, log: Log) -> None:
    without = table.skipped.get("with no user", 0)
    if (share := without / (without + len(log) + table.skipped["duplicate"])) >= _SHARE_WITHOUT_USER:
        table.note(f"Column {quoted(table.labels['user'])} is empty in {share:.0%} of the rows.{other_users(table)}")
    if len(set(log.type_names) - {RETURN_TYPE}) <= 1 and (
        types := [c.name for c in likely(table, "type") if table.source.samples.get(c.name) not in TYPES_OF_RECORD]
    ):
        table.note(f"All events have one type. If a column tells them apart, pass {suggest('--type-col', types)}.")
    if table.skipped["duplicate"] and VALUE not in log.optional and (money := table.labels.get("money")):
        flag = shlex.join(["--value-col", money])
        table.note(f"An order's lines with the same item are one event. To keep each with its money, pass {flag}.")
    clocks = np.unique(log.times[:: len(log) // _TIMES_TO_LOOK_AT + 1] % DAY)
    if len(clocks) <= 2 and (values := _finer_times(table)):  # Local midnight moves with daylight saving.
        flags = suggest("--time-col", values)
        table.note(f"The times are whole days, and a column that may be finer is not used. To use it, pass {flags}.")


def _finer_times(table: Table) -> list[str]:
    """Values for --time-col."""
    source, date, found = table.source, table.labels["time"], []
    if "clock" in table.labels or re.search(":(?!00)|[1-9]:", source.samples.get(date, "")):
        return []
    by_name = likely(table, "time")
    for column in table.unused():
        sample, named_so = source.samples.get(column.name, ""), column in by_name
        if re.fullmatch(DATE, sample) or re.search("zone|utc|day$|week", plain(column.name)):
            continue
        if looks_like_a_time(sample) and (named_so or ":" in sample):
            found.append(column.name)
        elif re.fullmatch(CLOCK, sample) or (named_so and re.fullmatch(r"[\d.]+", sample)):
            found.append(f"{date}+{column.name}")
    return found


def advise_on_id_column(table: Table) -> None:
    """Name an item file's other id columns, where no events can tell which one is right."""
    id_names = set(" ".join(ITEM_ID).split()) - set(BARCODES)
    if "item_id" not in table.named and (others := [name for name in table.others if plain(name) in id_names]):
        flags = suggest("--items-id-col", others)
        table.note(f"Column {quoted(table.labels['item_id'])} is the item id. If events have another, pass {flags}.")


def advise_on_records(table: Table, ids: Collection[str], log: Log) -> None:
    """Name the log's items that an item file lacks. `ids` are those of the file."""
    has_record = np.array([item_id in ids for item_id in log.item_ids])
    if has_record.all():
        return
    popularity = log.recent_popularity()
    missing = [log.item_ids[number] for number in np.argsort(-popularity, kind="stable") if not has_record[number]]
    counts = f"{has_record.sum():,} of the log's {len(log.item_ids):,} items have a record"
    if covers(has_record, popularity):
        events = counted(int((~has_record)[log.items].sum()), "event")
        table.note(f"{counts}. The others, such as {quoted(missing[0])}, have {events}, and are never listed.")
        return
    share = f"they have {int(100 * popularity[has_record].sum() / popularity.sum())}% of its recent events"
    own, fix = table.labels["item_id"], "Check --items-id-col and --item-col."
    if own in log.reading.header and own != log.reading.columns.get("item"):
        fix = f"The log has that column too: try {shlex.join(['--item-col', own])}."
    elif not {item_id.lstrip("0") for item_id in ids}.isdisjoint(item_id.lstrip("0") for item_id in missing):
        fix = "One of the files has lost the zeros at the start of its ids, as happens in a spreadsheet."
    table.note(
        f"Only {counts}, and {share}. That is probably a mistake. "
        f"The log has ids such as {quoted(missing[0])}, and column {quoted(own)} has {quoted(next(iter(ids)))}. "
        f"{fix} While records cover under half of a model's recent events, it also lists items that have no record."
    )
