"""What a job knows of its items, apart from their ids: semantic ids and attributes."""

from dataclasses import replace

from nownext_core.util.progress import counted, say
from nownext_training.content.attributes import Attributes, make_attributes
from nownext_training.run import Content, Run
from nownext_training.semantic.ids import SemanticIds, make_ids
from nownext_training.setup.job import Job


def make_content(job: Job) -> Content:
    """An earlier run's items keep their codes, and its tokens keep their numbers."""
    spec, settings = job.spec, job.settings
    untouched = len(spec.items.catalogue.keys() - job.data.item_ids)
    if untouched and (settings.codebooks or settings.attributes):
        say(f"The item file has {counted(untouched, 'item')} without training events. `nownext add-items` adds those.")
    earlier = Run(spec.earlier_run).content() if spec.earlier_run else Content()
    return Content(
        _semantic_ids(job, earlier.semantic_ids) if settings.codebooks else None,
        _attributes(job, earlier.attributes) if settings.attributes else None,
    )


def _semantic_ids(job: Job, earlier: SemanticIds | None) -> SemanticIds:
    spec, settings, item_ids = job.spec, job.settings, job.data.item_ids
    if earlier:
        earlier = replace(earlier, codes=earlier.codes[job.kept])
        return earlier.extended(item_ids[len(earlier.codes) :], spec.items, spec.choices.get("text_model"), spec.device)
    assert settings.codebooks
    return make_ids(item_ids, spec.items, settings.codebooks, settings.text_model, spec.device)


def _attributes(job: Job, earlier: Attributes | None) -> Attributes:
    spec, settings, item_ids = job.spec, job.settings, job.data.item_ids
    if earlier:
        earlier = replace(earlier, tokens=earlier.tokens[job.kept], texts=earlier.texts[job.kept])
        return earlier.updated(item_ids, spec.items, spec.choices.get("text_model"), spec.device)
    return make_attributes(item_ids, spec.items, settings.text_model if settings.embed_texts else None, spec.device)
