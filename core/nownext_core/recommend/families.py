"""Between a family and its members. The pipeline ranks a family as one item, and the page names one member."""

from collections.abc import Callable, Sequence
from itertools import repeat

from nownext_core.data.history import History
from nownext_core.filters.selection import Selection
from nownext_core.recommend.evidence.view import LiveView
from nownext_core.util.lazy import lazy


def as_families(history: History, selection: Selection) -> History:
    """Return the history with each event under the id of its family's head."""
    return history.renamed(selection.head_of) if selection.families else history


class Members:
    """Chooses which member of a family a list shows.

    Of the allowed ones, that is the most boosted, then the one that the user had last, the parent, or the most visited.
    """

    def __init__(
        self, selection: Selection, live: LiveView, history: History, candidates: Sequence[str] | None
    ) -> None:
        self._selection = selection
        self._live = live
        self._history = history
        self._candidate_ids = candidates

    @lazy
    def _last_had(self) -> dict[int | None, int]:
        row = self._selection.catalogue.row
        return {row(item_id): place for place, item_id in enumerate(self._history.fields().item_ids, 1)}

    @lazy
    def _candidates(self) -> set[int | None] | None:
        row = self._selection.catalogue.row
        return None if self._candidate_ids is None else {row(item_id.encode()) for item_id in self._candidate_ids}

    def chosen(self, head_id: str, fits: Callable[[str], bool]) -> str:
        """Return the best member that fits the page's quotas, or the best one if none does."""
        selection = self._selection
        catalogue = selection.catalogue
        head = catalogue.row(head_id.encode())
        if head is None or not len(rows := selection.families.members(head)):
            return head_id
        blocked, bonus = selection.of_members
        parent = rows[0]
        if blocked is not None:
            rows = rows[~blocked[rows]]
        if self._candidates is not None:
            rows = rows[[row in self._candidates for row in rows.tolist()]]
        if not len(rows):
            return head_id

        # NumPy's sorts let go of the GIL so briefly that a thread which waits for it never gets its turn.
        boosts = repeat(0) if bonus is None else bonus[rows].tolist()
        last_had = map(self._last_had.get, rows.tolist(), repeat(0))
        visits = self._live.visit_counts(rows).tolist()
        merits = list(zip(boosts, last_had, (rows == parent).tolist(), visits, (-rows).tolist(), strict=False))
        best: str = catalogue.ids[-max(merits)[-1]]
        if fits(best):
            return best
        return next(filter(fits, (catalogue.ids[-merit[-1]] for merit in sorted(merits, reverse=True))), best)
