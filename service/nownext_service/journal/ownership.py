"""Which journal is a store's. `--journal` names a place that can hold several, each in a folder of its own.

A store names its journal in a document. A Redis that has lost that document is known by its address, unless
it holds another's events. A SQLite file cannot lose it, so a new file is a new store.
"""

import asyncio
import hashlib
import re
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

from pydantic import BaseModel, Field

from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.util.urls import Location, StorageError, Url
from nownext_service.journal.errors import JournalError, JournalFullError, journal_errors
from nownext_service.journal.files import ABOUT, MEMORY_MB, About, Journal, day_of, read_small, write_small
from nownext_service.journal.recognising import is_foreign
from nownext_service.journal.threads import in_thread
from nownext_service.logs import log
from nownext_service.settings import DEFAULT_JOURNAL
from nownext_service.store.base import Store
from nownext_service.store.namespaces import MARK

DOCUMENT = "journal"
_STORES = ".stores"  # By a hash of each store's address, the id of its journal.
_ID = r"\d{8}-[0-9a-f]{8}"
_PATIENCE_SECONDS = 3  # In which a running worker puts a lost claim back.


def _new_id() -> str:
    return f"{day_of(now()).replace('-', '')}-{secrets.token_hex(4)}"


class Claim(BaseModel):
    """A store's document about its journal."""

    id: str = Field(default_factory=_new_id, pattern=f"^{_ID}$")
    gap_at: int = 0  # Up to this time, the store may have taken writes that the journal lacks.
    loaded_at: dict[str, int] = {}  # By a copy of the journal, when `load` last wrote to that copy alone.

    def has_gap(self, about: About) -> bool:
        """Return whether this copy of the journal must take in all that the store holds."""
        elsewhere = [time for copy_id, time in self.loaded_at.items() if copy_id != about.copy_id]
        return about.copied_at <= max([self.gap_at, *elsewhere])

    @property
    def last_gap(self) -> int:
        return max([self.gap_at, *self.loaded_at.values()])


@dataclass(frozen=True)
class Journals:
    """The place that `--journal` names."""

    root: Location
    spool_root: Path = DEFAULT_JOURNAL
    memory_mb: int = MEMORY_MB

    def require_usable(self) -> None:
        """Raise an error if the folder that takes the records cannot be made. A full disk is no mistake in a flag."""
        folder = self.root if isinstance(self.root, Path) else self.spool_root
        try:
            with journal_errors():
                folder.mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=folder).close()
        except JournalFullError:
            pass
        except JournalError as error:
            flag = "--journal" if isinstance(self.root, Path) else "--journal-spool"
            cause = getattr(error.__cause__, "strerror", "")
            raise NownextError(f"Cannot write to {folder}: {cause}. Pass another {flag}, or --no-journal.") from None

    def named(self, journal_id: str) -> Journal:
        folder = self.root if self.root.name == journal_id else self.root / journal_id
        return replace(Journal.at(folder, self.spool_root), memory_mb=self.memory_mb)

    def ids(self) -> list[str]:
        """Return the ids of the journals in it, or its own if it is one journal's folder."""
        names = [self.root.name] if re.fullmatch(_ID, self.root.name) else self._names()
        return [name for name in names if re.fullmatch(_ID, name) and read_small(self.named(name).folder / ABOUT)]

    def namespaces(self) -> list[str]:
        """Return the namespaces that have their journals in it."""
        folders = [name for name in self._names() if name.startswith(MARK)]
        return [name.removeprefix(MARK) for name in folders if Journals(self.root / name).ids()]

    def _names(self) -> list[str]:
        return self.root.names() if isinstance(self.root, Url) else sorted(path.name for path in self.root.glob("*"))

    def require_some(self) -> list[str]:
        with journal_errors():
            if ids := self.ids():
                return ids
            if names := self.namespaces():
                raise NownextError(
                    f"{self.root} has only the journals of namespaces: {', '.join(names)}. "
                    f"Pass --namespace, or name a folder such as {self.root / (MARK + names[0])}."
                )
        raise NownextError(f"There is no journal in {self.root}. Check --journal.")

    def only(self) -> Journal:
        """Return the one journal that is here."""
        if len(ids := self.require_some()) > 1:
            folders = ", ".join(str(self.root / journal_id) for journal_id in ids)
            raise NownextError(f"{self.root} has the journals of {len(ids)} stores. Name one: {folders}")
        return self.named(ids[0])

    def newest(self) -> Journal:
        """Return the one journal that is here, apart from those whose store has since been replaced."""
        if len(ids := self.require_some()) > 1:
            folder = self.root / _STORES
            names = folder.names() if isinstance(folder, Url) else [file.name for file in folder.glob("[!.]*")]
            if len(in_use := {(read_small(folder / name) or b"").decode() for name in names}.intersection(ids)) == 1:
                return self.named(in_use.pop())
        return self.only()

    def id_at(self, address: str) -> str | None:
        """Return the id of the journal that the store at this address had."""
        content = read_small(self._address_file(address))
        return content.decode() if content else None

    def lost_by(self, store: Store) -> str | None:
        """Return the id of the journal of a store that names none."""
        return None if store.address.startswith("sqlite:") else self.id_at(store.address)

    def note_address(self, address: str, journal_id: str) -> None:
        if self.id_at(address) != journal_id:
            write_small(self._address_file(address), journal_id.encode())

    def _address_file(self, address: str) -> Location:
        root = self.root
        if re.fullmatch(_ID, root.name):
            root = Url(root.text.rstrip("/").rpartition("/")[0]) if isinstance(root, Url) else root.absolute().parent
        return root / _STORES / hashlib.sha256(address.encode()).hexdigest()[:16]


def is_journal(place: Location) -> bool:
    """Return whether a journal is there, and not a log."""
    if isinstance(place, Url) and (place.suffix or place.text.startswith("http")):
        return False
    try:
        return bool(Journals(place).ids() or Journals(place).namespaces())
    except (OSError, StorageError):  # Reading it as a log tells what is wrong.
        return False


async def read_claim(store: Store) -> Claim | None:
    _, text = await store.documents.read(DOCUMENT)
    return Claim.model_validate_json(text) if text else None


async def claim(store: Store, journals: Journals, known_id: str | None = None) -> Claim:
    """Return the store's claim, and make one if it has none. `known_id` is the id that it had a moment ago."""
    if found := await read_claim(store):
        return found
    earlier = known_id or await in_thread(journals.lost_by, store)
    if earlier and not await _stays_foreign(store, journals.named(earlier)):
        new = Claim(id=earlier, gap_at=now() if not known_id and await store.has_users() else 0)
    else:
        new = Claim()
    made = Claim.model_validate_json(await store.documents.change(DOCUMENT, lambda text: text or new.model_dump_json()))
    if earlier and earlier != new.id == made.id:
        log.warning(
            "The store's events are not in the journal that its address had, so it gets a new one. "
            "If that journal is this store's, run: nownext restore --journal %s",
            journals.named(earlier).folder,
        )
    return made


async def _stays_foreign(store: Store, journal: Journal) -> bool:
    """Look twice, because an event that has just come may not have its record yet."""
    if not await is_foreign(store, journal):
        return False
    await asyncio.sleep(_PATIENCE_SECONDS)
    return await is_foreign(store, journal)


async def note_gap(store: Store, except_in: About | None = None) -> None:
    """Have each copy of the store's journal, if it has one, take in all that the store holds."""
    if found := await read_claim(store):

        def change(text: str | None) -> str:
            present = Claim.model_validate_json(text) if text else found
            if except_in:
                present.loaded_at[except_in.copy_id] = now()
            else:
                present.gap_at = now()
            return present.model_dump_json()

        await store.documents.change(DOCUMENT, change)
