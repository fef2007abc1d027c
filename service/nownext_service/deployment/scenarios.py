"""The stored scenarios. They are one document."""

from collections.abc import Callable

from pydantic import TypeAdapter

from nownext_core.recommend.scenarios import Scenario
from nownext_service.store.base import Store

Scenarios = dict[str, Scenario]
_DOCUMENT, _FORM = "scenarios", TypeAdapter(Scenarios)


async def read_scenarios(store: Store, unless: int | None = None) -> tuple[int, Scenarios]:
    """With their revision. If that is the one given, they are not read."""
    revision, text = await store.documents.read(_DOCUMENT, unless)
    return revision, _FORM.validate_json(text or "{}")


async def change_scenarios(store: Store, change: Callable[[Scenarios], Scenarios]) -> None:
    """`change` runs again if another worker wrote first."""
    while True:
        revision, scenarios = await read_scenarios(store)
        text = _FORM.dump_json(change(scenarios), exclude_unset=True, exclude_none=True).decode()
        if await store.documents.write(_DOCUMENT, text, revision):
            return
