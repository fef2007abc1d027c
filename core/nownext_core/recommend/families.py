"""Between a family and its members. The pipeline ranks a family as one item, and the page names one member."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        merits: tuple[NDArray[Any], ...] = (
            np.zeros(len(rows)) if bonus is None else bonus[rows],
            np.array([self._last_had.get(row, 0) for row in rows.tolist()]),
            rows == rows[0],
            self._live.visit_counts(rows),
            -rows,
        )
        ranked = rows[np.lexsort(merits[::-1])[::-1]]
        allowed = ranked if blocked is None else ranked[~blocked[ranked]]
        wanted = [catalogue.ids[row] for row in allowed.tolist() if self._candidates is None or row in self._candidates]
        return next(filter(fits, wanted), wanted[0] if wanted else head_id)
