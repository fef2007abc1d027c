"""Getting the demo ready: a log, two bundles and a loaded store, with whatever is there already reused."""

import asyncio
import shutil
from dataclasses import dataclass
from pathlib import Path

from nownext.demo.shop import SCENARIO, write_shop
from nownext.demo.stocking import make_room, stock
from nownext.workflows import open_items, open_log
from nownext_core.bundle.manifest import MANIFEST, read_manifest
from nownext_core.data.catalogue import Catalogue, attribute_types
from nownext_core.data.log import Log
from nownext_core.data.times import DAY, now
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import say
from nownext_core.util.urls import Location
from nownext_service.journal.ownership import Journals

ARMS = {"order": "index-rope", "time": "torope-split-dim"}
SHOP_LOG = Path("shop", "events.csv")
# With a shorter window or a higher rate, the model can mix up weekdays and weekends.
_SHOP_SETTINGS = {"window": 40, "learning_rate": 0.005}


@dataclass(frozen=True)
class Prepared:
    """The demo's log, bundles and store."""

    log: Log
    catalogue: Catalogue
    bundles: dict[str, Path]
    store: str
    journal: Location
    scenario: str | None


def prepare(
    folder: Path,
    data: Location | None,
    items: Location | None,
    options: LogOptions,
    item_options: ItemOptions,
    store: str | None,
    journal: Location | None,
    device: str,
) -> Prepared:
    made_up = data is None
    if data is None:
        say("This shop and its customers are made up. Pass --data LOG to use your own log.")
        if not (folder / "shop").exists():
            with new_folder(folder / "shop") as draft:
                write_shop(draft / "events.csv", draft / "items.csv", now() // DAY)
        data = folder / SHOP_LOG
        items = items or folder / "shop" / "items.csv"
    log = open_log(data, options)
    catalogue = open_items(items, item_options.or_charset(options.charset), log).catalogue
    if store and not made_up:
        asyncio.run(make_room(store, folder / SHOP_LOG, set_aside=False))

    # Each log has its own runs and store, so that trying another neither mixes with nor destroys them.
    own = folder / log.fingerprint()
    bundles = {name: folder / "bundles" / name for name in ARMS}
    for name, bundle in bundles.items():
        if (bundle / MANIFEST).exists() and read_manifest(bundle).log_fingerprint == log.fingerprint():
            say(f"Reusing {bundle}")
        else:
            _train_and_export(log, options, catalogue, ARMS[name], own / name, bundle, device, made_up=made_up)
    own.mkdir(exist_ok=True)
    store = store or f"sqlite:///{own / 'store.db'}"
    journal = journal or own / "journal"
    scenario = SCENARIO if made_up and {"price", "brand", "vegetarian"} <= {*attribute_types(catalogue)} else None
    asyncio.run(stock(store, log, catalogue, scenario, Journals(journal), made_up=made_up))
    return Prepared(log, catalogue, bundles, store, journal, scenario)


def _train_and_export(
    log: Log,
    options: LogOptions,
    catalogue: Catalogue,
    encoding: str,
    run: Path,
    bundle: Path,
    device: str,
    *,
    made_up: bool,
) -> None:
    from nownext_export.exporter import export
    from nownext_training.fit.trainer import train
    from nownext_training.hardware import Hardware, find_device
    from nownext_training.run import RECORD, Run
    from nownext_training.setup.job import JobSpec, plan_job
    from nownext_training.setup.planning import NETWORK_ALONE, gather_choices, resuming

    say(f"\nTraining {encoding}")
    preset, tuned = ("tiny", _SHOP_SETTINGS) if made_up else ("small", {})
    choices = gather_choices(preset, tuned, {"encoding": encoding, "context": False, **NETWORK_ALONE})
    if (run / RECORD).exists():
        begun = Run(run).record().settings  # A run of an earlier release has another window and rate.
        choices = resuming(begun, choices | begun.model_dump(include={*tuned}))
    train(
        plan_job(JobSpec(log, options, choices, ItemFile(catalogue))), run, Hardware(find_device(device)), resume=True
    )
    if (bundle / MANIFEST).exists():
        shutil.rmtree(bundle)  # Another log's, whose run is still there.
    export(Run(run), bundle)
