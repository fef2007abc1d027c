import numpy as np
import pytest

from nownext_core.model.windows import Windows
from nownext_core.ranking.exact import Ask, Scorer
from nownext_core.ranking.shortlist import ShortlistScorer, quantise
from nownext_core.ranking.top_k import Eligibility

ITEMS, USERS = 20_000, 20
random = np.random.default_rng(0)
VECTORS, USER_VECTORS = (random.standard_normal((rows, 32), dtype=np.float32) for rows in (ITEMS, USERS))
WINDOWS = Windows(
    random.choice(ITEMS, (USERS, 5), replace=False), np.zeros((USERS, 5)), np.full(USERS, 4), np.zeros(USERS)
)
BOOSTS = random.uniform(0, 30, (USERS, 5)).astype(np.float32)
FILTERS = {
    "none": Eligibility(),
    "half blocked": Eligibility(blocked=np.arange(ITEMS) % 2 == 0),
    "seven open": Eligibility(blocked=np.arange(ITEMS) >= 7),
    "none open": Eligibility(blocked=np.ones(ITEMS, dtype=bool)),
    "one user's best blocked": Eligibility(blocked=VECTORS @ USER_VECTORS[0] > 8),
    "excluded": Eligibility(excluded=[*range(0, ITEMS, 3), *WINDOWS.items[:, 0].tolist()]),
    "candidates": Eligibility(excluded=[5], candidates=[9, 5, 9, 3, *WINDOWS.items[:, 1].tolist()]),
    "no candidates": Eligibility(candidates=[]),
    "most rejected": Eligibility(rejects=lambda number: number % 500 > 0),
}


@pytest.fixture(scope="module")
def indexed():
    return ShortlistScorer(VECTORS, quantise(VECTORS), 900, threads=1)


@pytest.mark.parametrize("boosts", [None, BOOSTS], ids=["plain", "boosted"])
@pytest.mark.parametrize("k", [1, 10, 100])
@pytest.mark.parametrize("name", FILTERS)
def test_an_index_gives_the_exact_scorers_lists_under_any_filter(indexed, name, k, boosts):
    question = ([Ask(k, FILTERS[name])] * USERS, WINDOWS, USER_VECTORS, boosts)
    for found, expected in zip(indexed.rank(*question), Scorer(VECTORS.T).rank(*question), strict=True):
        assert dict(found) == pytest.approx(dict(expected), abs=1e-4)


def test_the_shortlist_is_what_gets_scored():
    misleading = ShortlistScorer(VECTORS, quantise(-VECTORS), 256, threads=1)
    rankings = misleading.rank([Ask(10, Eligibility())] * USERS, WINDOWS, USER_VECTORS)
    assert all(ranking[0][1] < 0 for ranking in rankings)
