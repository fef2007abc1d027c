"""The one way from requests to lists. Every route, `batch`, Python, evaluation and training use it."""

from collections.abc import Callable, Iterable

from nownext_core.recommend.batch import Batch, in_batches
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import FEATURES, Features, describe
from nownext_core.recommend.features.pairs import PAIR_FEATURES
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.recommend.names import require_known
from nownext_core.recommend.page import Page
from nownext_core.recommend.plan import Plan, make_plan
from nownext_core.recommend.request import Request
from nownext_core.recommend.scoring import best_first, score
from nownext_core.recommend.served_model import ServedModel
from nownext_core.recommend.sources import SOURCES, retrieve
from nownext_core.util.arrays import Floats

Score = Callable[[Batch, Candidates, Features], Floats]


class Pipeline:
    """Makes lists with one model."""

    def __init__(self, model: ServedModel) -> None:
        self.model = model
        if stage := model.card.reranker:
            require_known("candidate source", stage.sources, SOURCES)
            require_known("feature", stage.features, FEATURES)
            if stage.ranker:
                require_known("feature", stage.ranker.features, FEATURES)
                require_known("feature of steps", stage.ranker.steps, STEP_FEATURES)
                require_known("feature of pairs", stage.ranker.pairs, PAIR_FEATURES)

    def run(self, requests: Iterable[Request | Plan], score_stage: Score = score) -> list[Page]:
        """Return a page of items for each request.

        A server plans each request as it arrives, so that a mistake in one is refused before it joins a batch.
        Training passes its own `score_stage`, which records the features.
        """
        plans = {
            place: asked if isinstance(asked, Plan) else make_plan(self.model, asked)
            for place, asked in enumerate(requests)
        }
        pages = [Page(self.model, plan) for plan in plans.values()]
        while plans:
            refills = {}
            for batch in in_batches(self.model, plans):
                candidates = retrieve(batch)
                features = describe(batch, candidates)
                scores = score_stage(batch, candidates, features)
                for place, ranking in zip(batch.places, best_first(batch, candidates, scores), strict=True):
                    if refill := pages[place].fill(plans[place], ranking):
                        refills[place] = refill
            plans = refills
        return pages
