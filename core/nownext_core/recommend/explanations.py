"""Which items of a history put an item on the list: the model is asked again without each of them."""

from collections.abc import Sequence

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.filters.selection import Selection
from nownext_core.recommend.request import Request
from nownext_core.recommend.scorer import Scorer

_MOST_CAUSES = 3
_NEWEST_ITEMS, _OWN_LISTED_ITEMS = 50, 20  # That are tried.
_PANEL = 64
_LEAST_DROP, _LEAST_SHARE_OF_THE_LARGEST = 0.05, 0.2


def explain(scorer: Scorer, request: Request, listed: Sequence[str], available: Selection) -> dict[str, list[str]]:
    """For each listed item, the items without which its score falls most, against a panel of ordinary items."""
    ids = scorer.known.ids
    panel = [ids[number] for number in np.linspace(0, len(ids) - 1, min(_PANEL, len(ids))).astype(int)]
    asked = list(dict.fromkeys([*listed, *panel]))
    own = list(dict.fromkeys(map(bytes.decode, reversed(scorer.reader.item_ids(request.history)))))
    older = set(own[_NEWEST_ITEMS:])
    suspects = own[:_NEWEST_ITEMS] + [item_id for item_id in listed if item_id in older][:_OWN_LISTED_ITEMS]
    options = RecommendOptions.model_construct(
        k=len(asked),
        candidates=asked,
        exclude_seen=False,
        target_type=request.options.target_type,
        timezone=request.options.timezone or request.history.newest_timezone,
    )
    histories = [request.history, *(request.history.without(item_id) for item_id in suspects)]
    queries = [scorer.prepare(Request(options, history, request.at, request.live), available) for history in histories]
    whole, *reduced = (dict(scored or ()) for scored in scorer.by_model(queries))

    drops = np.zeros((len(suspects), len(listed)))
    for row, scores in enumerate(reduced):
        shift = np.median([whole[i] - scores[i] for i in panel if i in whole and i in scores] or [0])
        drops[row] = [whole[i] - scores.get(i, -np.inf) - shift if i in whole else 0 for i in listed]
    causes = {}
    for item_id, column in zip(listed, drops.T, strict=True):
        floor = max(_LEAST_DROP, _LEAST_SHARE_OF_THE_LARGEST * column[np.isfinite(column)].max(initial=0))
        largest = np.argsort(-column, kind="stable")[:_MOST_CAUSES]
        causes[item_id] = [suspects[row] for row in largest.tolist() if column[row] >= floor]
    return causes
