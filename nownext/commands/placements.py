import asyncio
from functools import partial
from typing import Annotated

import typer

from nownext.commands.evaluate import print_table
from nownext.commands.options import AsJson, JournalPlace
from nownext_core.api.placements import MAX_DAYS, Figures, Placement
from nownext_core.util.progress import working
from nownext_service.settings import DEFAULT_JOURNAL

_COLUMNS = ("route", "scenario", "", "lists", "users", "click rate", "orders", "refunds", "revenue")
_POSITIONS = 10


def placements(
    journal: JournalPlace = DEFAULT_JOURNAL,
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS, help="In UTC, today included.")] = 7,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="NOWNEXT_STORE", help="Its items tell which ones are a family."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the lists, clicks, orders and credited revenue of each route and scenario."""
    from nownext_service.journal import placements as reports
    from nownext_service.journal.ownership import Journals
    from nownext_service.journal.snapshot import REPORT_THREADS, read

    parents = asyncio.run(_parents_in(store)) if store else {}
    with working("Reading the journal"):
        report = partial(reports.placements, days=days, family_ids=lambda: parents)
        found = read(Journals(journal).newest(), report, threads=REPORT_THREADS)
    if as_json:
        print(found.model_dump_json(indent=2))
    elif not found.placements:
        print(f"The journal has no list since {found.since}.")
    else:
        print_table(_COLUMNS, (row for placement in found.placements for row in _rows(placement)))
        print("\nClick rate by position\n")
        longest = min(max(len(placement.positions) for placement in found.placements), _POSITIONS)
        print_table(
            ("route", "scenario", *map(str, range(1, longest + 1))),
            (
                [one.route, one.scenario or "", *(f"{place.click_rate:.1%}" for place in one.positions[:longest])]
                for one in found.placements
            ),
        )
        print("\nRevenue is credited, less refunds. Some of it would have come anyway: an experiment tells how much.")


async def _parents_in(store: str) -> dict[str, str]:
    from nownext_core.data.families import parents_in
    from nownext_service.offline.loading import read_stored_items
    from nownext_service.store import open_store

    async with open_store(store, create=False) as opened:
        parents = parents_in([await read_stored_items(opened)])
    return parents | {parent: parent for parent in parents.values()}


def _rows(placement: Placement) -> list[list[str]]:
    return [
        [placement.route, placement.scenario or "", "all", *_cells(placement)],
        *(["", "", f"model {own.model or '(external)'}", *_cells(own)] for own in placement.models),
        *(["", "", str(own.day), *_cells(own)] for own in placement.days),
    ]


def _cells(own: Figures) -> list[str]:
    counts = f"{own.lists:,}", f"{own.users:,}", f"{own.click_rate:.1%}", f"{own.orders:,}"
    return [*counts, f"{own.refunds:,.2f}", f"{own.revenue:,.2f}"]
