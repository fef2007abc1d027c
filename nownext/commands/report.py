import asyncio
from typing import Annotated

import typer

from nownext.commands.evaluate import print_table
from nownext.commands.options import AsJson, PathOrUrl, StoreUrl
from nownext_core.api.experiments import ArmCounts, Report
from nownext_core.api.replies import format_timestamp
from nownext_core.errors import NownextError
from nownext_core.util.progress import printable_line, say, working
from nownext_core.util.urls import location
from nownext_service.store import DEFAULT_STORE, open_store

_COLUMNS = ("arm", "model", "users", "closed", "conversions", "requests", "rate", "value a user")


def report(
    name: Annotated[str | None, typer.Argument(metavar="[EXPERIMENT]", help="[default: the running one]")] = None,
    store: StoreUrl = DEFAULT_STORE,
    outcomes: Annotated[
        PathOrUrl | None,
        typer.Option(metavar="FILE", parser=location, help="Also write each user's outcome, as .parquet or .jsonl."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show an experiment's counts, lifts and verdict."""
    from nownext_core.data.families import parents_in
    from nownext_service.deployment.document import read_deployment
    from nownext_service.experiments.attribution import current_report
    from nownext_service.experiments.verdict import in_words
    from nownext_service.offline.loading import read_stored_items
    from nownext_service.offline.writing import write_outcomes

    async def work() -> Report:
        async with open_store(store, create=False) as opened:
            _, deployment = await read_deployment(opened)
            experiment = deployment.named(name) if name else deployment.running
            if experiment is None:
                names = ", ".join(known.name for known in deployment.experiments) or "none; check --store"
                raise NownextError(f"The store has no such experiment. It has {names}.")
            with working("Closing horizons"):
                parents = parents_in([await read_stored_items(opened)]) if experiment.goal.metric == "hit" else {}
                found = await current_report(opened, experiment, lambda item_id: parents.get(item_id, item_id))
            if outcomes:
                say(f"Wrote {await write_outcomes(opened, experiment, outcomes):,} users to {outcomes}")
            return found

    found = asyncio.run(work())
    if as_json:
        print(found.model_dump_json(indent=2))
        return
    print(f"{found.name}. {printable_line(found.measures)}\n")
    print_table(
        (*_COLUMNS, "compared", "lift", "value lift", "popular", "degraded"),
        (
            [
                *_cells(arm_name, arm),
                f"{arm.compared:,}",
                in_words(arm.lift) if arm.lift else "control" if arm_name == found.control else "",
                in_words(arm.value_lift) if arm.value_lift else "",
                *(f"{share:.1%}" for share in (arm.popular_share, arm.degraded_share)),
            ]
            for arm_name, arm in found.arms.items()
        ),
    )
    for number, phase in enumerate(found.phases):
        weights = ", ".join(f"{arm_name} {arm.weight:g}" for arm_name, arm in phase.arms.items())
        print(f"\nPhase {number}, from {format_timestamp(phase.started)}: {weights}")
        if len(found.phases) > 1:
            print_table(_COLUMNS, (_cells(*pair) for pair in phase.arms.items()))
    for swap in found.swaps:
        print(f"Swap at {format_timestamp(swap.time)}: {swap.model} to {swap.bundle}, version {swap.version}")
    print(f"Sample ratio: {'as weighted' if found.sample_ratio.ok else 'BROKEN'}, p = {found.sample_ratio.p_value:.2g}")
    print(f"\n{found.verdict}")


def _cells(name: str, arm: ArmCounts) -> list[str]:
    return [
        name,
        " + ".join(filter(None, (arm.model, arm.scenario))) or "(external)",
        *(f"{count:,}" for count in (arm.users, arm.closed, arm.conversions, arm.requests)),
        "" if arm.rate is None else f"{arm.rate:.2%}",
        "" if arm.mean_value is None else f"{arm.mean_value:,.2f}",
    ]
