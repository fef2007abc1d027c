"""The histories of more users than memory can hold."""

from collections.abc import Iterator, MutableMapping

from nownext_core.data.codec import SHORTEST_RECORD
from nownext_core.data.history import History
from nownext_core.util import disk

_LENGTHS = 2**40  # A place holds a history's start and its length. A tuple would take three times the memory.


class HistoryFile(MutableMapping[str, History]):
    """Works as a dict, and keeps its order. Only the first histories stay in memory, and the rest go to a file."""

    def __init__(self) -> None:
        self._entries: dict[str, History | int] = {}
        self._room = disk.PART * SHORTEST_RECORD
        self._file = disk.GrowingFile()

    def __setitem__(self, user_id: str, history: History) -> None:
        length = len(history.packed)
        self._room -= length
        self._entries[user_id] = history if self._room >= 0 else self._file.append(history.packed) * _LENGTHS + length

    def __getitem__(self, user_id: str) -> History:
        entry = self._entries[user_id]
        return entry if isinstance(entry, History) else History(self._file.read(*divmod(entry, _LENGTHS)))

    def __delitem__(self, user_id: str) -> None:
        del self._entries[user_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
