"""Starting a job's run folder, or checking one that is to be resumed."""

from pathlib import Path

from nownext_core.errors import NownextError
from nownext_core.util.folders import new_folder, remove_drafts
from nownext_training.item_content import Content
from nownext_training.run import VOCABULARY, Run, RunRecord
from nownext_training.setup.job import Job


class ChangedRunError(NownextError):
    """A run cannot be resumed as asked."""

    def __init__(self, cause: str, needed: str) -> None:
        super().__init__(f"{cause} --resume needs {needed}.")
        self.cause = cause


def create_run(job: Job, content: Content, folder: Path) -> None:
    vocabulary = job.data.vocabulary(job.catalogue)
    with new_folder(folder) as draft:
        run = Run(draft)
        run.write_record(RunRecord(card=job.card, settings=job.settings))
        vocabulary.write(draft / VOCABULARY)
        if complements := job.data.complements():
            complements.write(draft)
        run.write_content(content)


def reopen_run(job: Job, run: Run) -> None:
    record = run.record()
    if record.card.log_fingerprint != job.card.log_fingerprint or run.vocabulary().ids != job.data.item_ids:
        raise ChangedRunError(f"{run.folder} was started on another log.", "the same one; --from takes a newer one")
    before, now = record.settings.model_dump(), job.settings.model_dump()
    if changed := [f"{name} was {before[name]}" for name in now if now[name] != before[name]]:
        raise ChangedRunError(f"{run.folder} began with other settings: {', '.join(changed)}.", "the same ones")
    remove_drafts(run.folder)
