"""What can go wrong with the journal's storage."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from nownext_core.errors import NownextError
from nownext_core.util.disk import is_out_of_temporary_room, no_room_for_temporary_files
from nownext_core.util.folders import NO_ROOM
from nownext_core.util.urls import StorageError
from nownext_service.store.base import StoreError


class JournalError(StoreError):
    """The journal cannot be written or read. The message holds no id."""

    code = "journal_unavailable"
    problem = "unwritable"

    def copy(self) -> "JournalError":
        """Return the same error, for another caller to raise."""
        return type(self)(*self.args)


class JournalFullError(JournalError):
    """The journal's disk has no room."""

    code = "journal_full"
    problem = "full"


class JournalStalledError(JournalError):
    """The journal's folder does not answer, as a network mount whose server is gone."""

    problem = "stalled"

    def __init__(self, message: str = "The journal's folder does not answer in time. Check its disk.") -> None:
        super().__init__(message)


class JournalUnreachableError(JournalError):
    """The journal's object storage does not answer, or refuses."""

    problem = "unreachable"


@contextmanager
def journal_errors() -> Iterator[None]:
    """Raise a JournalError in place of a library's own, which may quote a record."""
    try:
        yield
    except StorageError as error:
        raise JournalUnreachableError(str(error)) from None
    except JournalError:
        raise
    except (OSError, duckdb.Error, NownextError) as error:
        if is_out_of_temporary_room(error):
            raise JournalError(str(no_room_for_temporary_files())) from error
        if cause := next((text for text in NO_ROOM if text in str(error)), None):
            raise JournalFullError(f"The journal cannot be written: {cause}. Make room on its disk.") from error
        if isinstance(error, NownextError):
            raise
        if isinstance(error, OSError):
            raise JournalError(f"The journal cannot be used: {error}. Check --journal.") from error
        file = re.search(r"[\w/=-]+\.parquet", str(error))
        raise JournalError(f"{type(error).__name__} in the journal{f', at {file[0]}' if file else ''}.") from error
