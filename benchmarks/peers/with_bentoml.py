"""bentoml serve with_bentoml:Service"""

import bentoml
from recommender import BATCH, Recommender


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Service:
    def __init__(self) -> None:
        self.recommender = Recommender()

    @bentoml.api(batchable=BATCH > 1, max_batch_size=max(BATCH, 2), max_latency_ms=10_000)
    async def recommend(self, user_ids: list[str]) -> list[list[dict]]:
        return self.recommender.for_users(user_ids)
