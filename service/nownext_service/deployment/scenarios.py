"""The stored scenarios. They are one document."""

import hashlib
import json
from collections.abc import Callable

from pydantic import TypeAdapter

from nownext_core.api.options import Scenario
from nownext_service.deployment.document import DOCUMENT, Deployment, read_deployment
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


def tag_of(scenario: Scenario) -> str:
    """Return a hash of the scenario's fields, in any order."""
    return hashlib.sha256(json.dumps(scenario.as_json(), sort_keys=True).encode()).hexdigest()[:16]


def note_scenarios(deployment: Deployment, scenarios: Scenarios) -> None:
    """Begin a phase of the running experiment if an arm's scenario has been edited."""
    if running := deployment.running:
        used = running.phases[-1].scenario_names() & scenarios.keys()
        running.note_scenarios({name: tag_of(scenarios[name]) for name in used})


async def change_experiment(
    store: Store, change: Callable[[Deployment, Scenarios], None] = lambda *_: None
) -> Deployment:
    """Change the deployment with the stored scenarios at hand, and bring its phases in line with them.

    It always writes. So if two callers overlap, one of them runs again and sees what the other did.
    """
    while True:
        revision, deployment = await read_deployment(store)
        _, scenarios = await read_scenarios(store)
        change(deployment, scenarios)
        note_scenarios(deployment, scenarios)
        if await store.documents.write(DOCUMENT, deployment.model_dump_json(), revision):
            return deployment
