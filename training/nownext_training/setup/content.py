"""What a job knows of its items, apart from their ids: semantic ids and attributes."""

from dataclasses import replace
from itertools import compress

import numpy as np

from nownext_core.data.families import parents_in
from nownext_core.util.progress import counted, say
from nownext_training.content.attributes import Attributes, make_attributes
from nownext_training.item_content import Content
from nownext_training.run import Run
from nownext_training.semantic.ids import SemanticIds, make_ids
from nownext_training.setup.job import Job

Rows = dict[str, int]


def make_content(job: Job) -> Content:
    """An earlier run's items keep their codes, and its tokens keep their numbers."""
    earlier, rows = _earlier_content(job)
    trained = set(job.data.item_ids)
    parents = parents_in([job.catalogue])
    heads = dict.fromkeys(parents.get(item_id, item_id) for item_id in job.catalogue)
    untrained = [item_id for item_id in heads if item_id not in trained]
    semantic_ids = attributes = None
    if job.settings.codebooks:
        semantic_ids, untrained = _semantic_ids(job, untrained, earlier.semantic_ids, rows)
    if job.settings.attributes:
        attributes = _attributes(job, untrained, earlier.attributes, rows)
    if attributes and not semantic_ids:
        kept = attributes.is_described()
        kept[: len(trained)] = True
        attributes = attributes.of_rows(kept)
        untrained = list(compress(untrained, kept[len(trained) :]))
    if not (semantic_ids or attributes):
        return Content()
    if untrained:
        say(f"Adding {counted(len(untrained), 'item')} of the item file without training events.")
    return Content(semantic_ids, attributes, untrained)


def _earlier_content(job: Job) -> tuple[Content, Rows]:
    if not job.spec.earlier_run:
        return Content(), {}
    run = Run(job.spec.earlier_run)
    content = run.content()
    return content, {item_id: row for row, item_id in enumerate([*run.vocabulary().ids, *content.untrained_ids])}


def _semantic_ids(job: Job, others: list[str], ids: SemanticIds | None, rows: Rows) -> tuple[SemanticIds, list[str]]:
    """Return the codes, and those of the other items that can have some."""
    spec = job.spec
    assert job.settings.codebooks
    if ids is None:
        ids = make_ids(job.data.item_ids, spec.items, job.settings.codebooks, job.settings.text_model, spec.device)
        rows = {item_id: row for row, item_id in enumerate(job.data.item_ids)}
    described = set(ids.described(others, spec.items))
    others = [item_id for item_id in others if item_id in described or item_id in rows]
    item_ids = [*job.data.item_ids, *others]
    new = [item_id for item_id in item_ids if item_id in described or item_id not in rows]
    rows = rows | {item_id: row for row, item_id in enumerate(new, len(ids.codes))}
    moved_to = spec.choices.get("text_model") if spec.earlier_run else None
    ids = ids.extended(new, spec.items, moved_to, spec.device)
    return replace(ids, codes=ids.codes[[rows[item_id] for item_id in item_ids]]), others


def _attributes(job: Job, others: list[str], earlier: Attributes | None, rows: Rows) -> Attributes:
    spec, settings = job.spec, job.settings
    if earlier is None:
        text_model = settings.text_model if settings.embed_texts else None
        trained = make_attributes(job.data.item_ids, spec.items, text_model, spec.device)
        more = trained.of(others, spec.items, device=spec.device)
        return replace(
            trained, tokens=np.vstack([trained.tokens, more.tokens]), texts=np.vstack([trained.texts, more.texts])
        )
    item_ids = [*job.data.item_ids, *others]
    attributes = earlier.of(item_ids, spec.items, spec.choices.get("text_model"), spec.device)
    for place, item_id in enumerate(item_ids):
        if item_id in rows and item_id not in spec.items.catalogue:  # It stays as it was.
            attributes.tokens[place] = earlier.tokens[rows[item_id]]
            attributes.texts[place] = earlier.texts[rows[item_id]]
    return attributes
