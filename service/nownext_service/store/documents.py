"""Small JSON texts that replicas share."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable

STATUS_SECONDS = 6


def new_revision() -> int:
    """Random, not counted, so that a store that was emptied or restored never repeats one."""
    return secrets.randbits(62) + 1


class Documents(ABC):
    """Keeps the deployment, and each worker's status."""

    @abstractmethod
    async def read(self, name: str, unless: int | None = None) -> tuple[int, str | None]:
        """The revision, and the text unless that revision is the one given. An absent document has revision 0."""

    @abstractmethod
    async def write(self, name: str, text: str, revision: int) -> bool:
        """Only if the document is still at that revision."""

    async def change(self, name: str, change: Callable[[str | None], str]) -> str:
        """`change` runs again if another process wrote first. Returns the new text."""
        while True:
            revision, before = await self.read(name)
            if (after := change(before)) == before or await self.write(name, after, revision):
                return after

    @abstractmethod
    async def delete(self, name: str) -> None: ...

    @abstractmethod
    async def post_status(self, worker: str, text: str) -> None:
        """It is forgotten after STATUS_SECONDS."""

    @abstractmethod
    async def withdraw_status(self, worker: str) -> None:
        """Forget a worker's status at once."""

    @abstractmethod
    async def statuses(self) -> list[str]: ...
