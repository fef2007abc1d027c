"""Writing a journal's records with chosen times, and reading its files as an outside reader does."""

import duckdb

from nownext_service.journal.ownership import Journals
from nownext_service.journal.publishing import publish
from nownext_service.journal.segments import Writer
from nownext_service.journal.snapshot import read
from nownext_service.journal.tables import ERASURES, EVENTS, LISTS, MERGES, erasure_rows, merge_row
from nownext_service.store.erasures import Erasure


class Records:
    """A journal in a folder. Times are in milliseconds."""

    def __init__(self, root):
        self.journal = Journals(root, root).named("20260101-0123abcd")
        self.journal.about()
        self.writer = Writer(self.journal.spool)

    def event(self, user_id, item_id, time, recorded=None, **fields):
        times = {"timestamp": 1000 * time, "recorded_at": 1000 * (recorded or time), "posted": True}
        self.writer.append(EVENTS, [{"user_id": user_id, "item_id": item_id, "type": "view", **times, **fields}])

    def list(self, request_id, user_id, time, item_ids, **fields):
        row = {"request_id": request_id, "user_id": user_id, "timestamp": 1000 * time, "item_ids": item_ids}
        usual = {"route": "/recommend", "model": "m", "model_items": 10, "source": "model"}
        self.writer.append(LISTS, [{**row, **usual, "item_count": len(item_ids), **fields}])

    def merge(self, visitor, user_id, time):
        self.writer.append(MERGES, [merge_row(visitor, user_id, 1000 * time)])

    def erasure(self, user_id, time):
        self.writer.append(ERASURES, erasure_rows([Erasure.of(user_id, time)]))

    def publish(self):
        self.writer.close()
        publish(self.journal)

    def owned(self):
        """Each event as (owner, item), as reports, restores and training get them."""

        def work(snapshot):
            return snapshot.run(f"SELECT owner, item_id FROM {snapshot.events(snapshot.records(EVENTS))} ORDER BY ALL")

        return read(self.journal, work)


def in_files(root, table, columns="*"):
    if not any(root.glob(f"**/{table}/**/*.parquet")):
        return []
    with duckdb.connect() as db:
        return db.execute(
            f"SELECT {columns} FROM read_parquet(?) ORDER BY ALL", [f"{root}/*/{table}/*/*.parquet"]
        ).fetchall()


def all_text(root):
    """Everything that the files under a folder hold."""
    tables = (in_files(root, table, "COLUMNS(*)::VARCHAR") for table in ("events", "lists", "merges", "erasures"))
    others = (file for file in root.rglob("*") if file.is_file() and file.suffix != ".parquet")
    return "".join([*map(str, tables), *(file.read_text(errors="replace") for file in others)])
