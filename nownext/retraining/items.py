"""The catalogue that a new model is trained with, and the events that belong to it."""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import read_array
from nownext_core.data.catalogue import Catalogue, merged
from nownext_core.data.families import parents_in
from nownext_core.data.log import Log
from nownext_core.logs.items import ItemFile, items_of_catalogue
from nownext_core.util.arrays import Bools
from nownext_core.util.progress import counted, warn
from nownext_training.item_content import Content
from nownext_training.semantic.ids import SemanticIds
from nownext_training.setup.content import make_content
from nownext_training.setup.job import Job


def gather_items(live: Bundle, stored: Catalogue, file: ItemFile | None, log: Log) -> ItemFile:
    """Return the live bundle's records, changed by the store's, and then by the item file's."""
    records = {item_id: item for page in live.catalogue_pages() for item_id, item in page.items()}
    if file and 2 * _is_among(log, file.catalogue)[log.items].sum() >= len(log):  # A smaller file replaces nothing.
        records = {item_id: item for item_id, item in records.items() if item_id in file.catalogue or item_id in stored}
    records = merged(merged(records, stored), file.catalogue if file else {})
    items = items_of_catalogue({item_id: item.without_nulls() for item_id, item in records.items()})
    if file is None:
        return items
    return replace(
        items,
        texts=items.texts | file.texts,
        vectors=file.vectors,
        brands=items.brands | file.brands,
        prices=items.prices | file.prices,
    )


def without_stray_ids(log: Log, live: Bundle, items: ItemFile) -> Log:
    """Leave out the events on new ids that the catalogue lacks. Enough of them would pass for the shop's real range."""
    if live.catalogue_ids is None:
        return log
    is_real = _is_among(log, {*items.catalogue, *parents_in([items.catalogue]).values(), *live.item_ids})
    if is_real.all():
        return log
    kept = is_real[log.items]
    warn(
        f"left out {counted(int((~kept).sum()), 'event')} on {counted(int((~is_real).sum()), 'id')} outside the "
        f"catalogue, such as {log.item_ids[int(is_real.argmin())]!r}. Add new items with --items or PUT /items."
    )
    return log.where(kept)


def _is_among(log: Log, item_ids: Container[str]) -> Bools:
    return np.array([item_id in item_ids for item_id in log.item_ids])


def with_live_codes(job: Job, live: Bundle, live_folder: Path) -> Content | None:
    """Return the items' content with the live model's semantic ids, if it has any. A record lacks the full text."""
    files = live.card.scorer
    if files.kind != "semantic":
        return None
    content = make_content(replace(job, settings=job.settings.model_copy(update={"codebooks": None})))
    untrained = content.untrained_ids
    if content.attributes is None:
        untrained = sorted({*live.item_ids, *job.spec.items.texts} - {*job.data.item_ids})
    item_ids = [*job.data.item_ids, *untrained]
    new_ids = sorted({*item_ids} - {*live.item_ids})
    ids = SemanticIds.read(files, partial(read_array, live_folder, live.card))
    ids = ids.extended(new_ids, job.spec.items, None, job.spec.device)
    rows = {item_id: row for row, item_id in enumerate([*live.item_ids, *new_ids])}
    codes = ids.codes[[rows[item_id] for item_id in item_ids]]
    return Content(replace(ids, codes=codes), content.attributes, untrained)
