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

    def changed(text: str | None) -> str:
        scenarios = change(_FORM.validate_json(text or "{}"))
        return _FORM.dump_json(scenarios, exclude_unset=True, exclude_none=True).decode()

    await store.documents.change(_DOCUMENT, changed)
