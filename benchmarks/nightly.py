"""`nownext retrain` with no flag, night after night, against new weights. It goes on from where it was stopped.

    PYTHONPATH=tests python benchmarks/nightly.py LOG --out FOLDER [--items FILE] [--nights 30] [--skip 0] [--days 7]

The nights follow the log's last days that have events, but for the final `--days`. Each day is loaded into a store that
a real server uses. At the end, the model that serves is judged on those final days: against a model from `train` on all
events before them, and against the first model.
"""

import argparse
import json
import os
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np

from harness import nownext
from nownext_core.data.times import DAY
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.logs.records import record_file
from support.processes import Server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--skip", type=int, default=0, help="To save time, leave out so many of the first nights.")
    parser.add_argument("--days", type=int, default=7)
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    (out / "models").mkdir(parents=True, exist_ok=True)
    log = read_log(arguments.log, LogOptions())
    ends = np.unique(log.times // DAY)[-arguments.nights - arguments.days :] * DAY
    items = ("--items", arguments.items) if arguments.items else ()
    store = ("--store", f"sqlite:///{out}/store.db")

    def events(start: int, end: int) -> Path:
        part = log.where((log.times >= start) & (log.times < end))
        columns = {"user_id": "VARCHAR", "item_id": "VARCHAR", "timestamp": "BIGINT", "type": "VARCHAR"}
        rows = zip(part.users, part.items, part.times.tolist(), part.types, strict=True)
        with record_file(out / "events.parquet", columns) as write:
            write(
                dict(zip(columns, (part.user_ids[user], part.item_ids[item], time, part.type_names[kind]), strict=True))
                for user, item, time, kind in rows
            )
        return out / "events.parquet"

    def trained(name: str, night: int) -> Path:
        if not (out / name).exists():
            nownext("train", events(0, ends[night]), *items, "--out", out / f"{name}-run", "--resume")
            nownext("export", out / f"{name}-run", "--out", out / name)
        return out / name

    first = trained("first", 0)
    nownext("load", events(0, ends[arguments.skip]), *items, *store)
    with Server(out, "--model", f"main={first}", "--models-dir", out / "models", *store) as server:
        for night in range(arguments.skip + 1, arguments.nights + 1):
            if not (record := out / f"{night}.json").exists():
                nownext("load", events(ends[night - 1], ends[night]), *store)
                before = os.times().children_user
                with suppress(CalledProcessError):  # The result says why.
                    nownext("retrain", "--model", "main", "--models-dir", out / "models", *store)
                result = server.ask("GET", "/models")["models"]["main"]["retraining"]
                record.write_text(json.dumps({**result, "seconds": os.times().children_user - before}))
            result = json.loads(record.read_text())
            print(f"Night {night}: {result['result']}, {result['seconds']:.0f} s. {result['reason']}", flush=True)
        serving = server.ask("GET", "/models")["models"]["main"]["loaded"]["bundle"]
    last = out / "models" / serving if serving else first
    for other in (first, trained("new-weights", arguments.nights)):
        whole = events(0, int(log.times.max()) + 1)
        since = np.datetime64(int(ends[arguments.nights]), "ms").astype("datetime64[D]")
        print(nownext("evaluate", last, whole, "--against", other, "--since", since), flush=True)


if __name__ == "__main__":
    main()
