import numpy as np
import pytest

from nownext_core.model.windows import Windows
from nownext_core.ranking.exact import Ask
from nownext_core.ranking.semantic.cold_items import Placing
from nownext_core.ranking.semantic.ranker import Added, SemanticScorer
from nownext_core.ranking.top_k import Eligibility, top_k

ITEMS, CODEBOOKS, CODES, WIDTH = 3000, 8, 16, 6
BARS = [(0.25, 1.2), (512, 0.3)]
FILTERS = {
    "none": {},
    "excluded": {"excluded": list(range(0, ITEMS, 7))},
    "a few blocked": {"blocked": np.arange(ITEMS) % 5 == 0},
    "most blocked": {"blocked": np.arange(ITEMS) % 50 != 0},
    "all blocked": {"blocked": np.ones(ITEMS, dtype=bool)},
    "candidates": {"candidates": [5, 2999, 17, 5, 0], "excluded": [17]},
    "no candidates": {"candidates": []},
    "rejects": {"rejects": lambda number: number % 3 != 0},
}


def problem(batch, per_codebook=False):
    """Whole numbers, so that sums are exact in any order, and many tie."""
    random = np.random.default_rng(batch)
    vectors = random.integers(-9, 10, size=(CODEBOOKS, CODES, WIDTH)).astype(np.float32)
    centroids = random.standard_normal((CODEBOOKS, CODES, 2), dtype=np.float32) / 4
    codes = random.integers(CODES, size=(ITEMS, CODEBOOKS), dtype=np.uint8)
    codes[1000:2000] = codes[:1000]
    users = random.integers(-3, 4, size=(batch, WIDTH * (CODEBOOKS if per_codebook else 1))).astype(np.float32)
    items = random.integers(ITEMS, size=(batch, 15))
    items[:, 1], items[:, 2] = items[:, 0], ITEMS - 1
    windows = Windows(items, items * 0, random.integers(3, 16, size=batch), items[:, 0] * 0)
    return vectors, centroids, codes, users, windows


@pytest.mark.parametrize("per_codebook", [False, True])
@pytest.mark.parametrize("batch", [1, 5])
def test_a_score_is_the_sum_over_an_items_codes(batch, per_codebook):
    vectors, centroids, codes, users, windows = problem(batch, per_codebook)
    expected = (vectors[np.arange(CODEBOOKS), codes] * users.reshape(batch, 1, -1, WIDTH)).sum(axis=(2, 3))
    scorer = SemanticScorer(vectors, centroids, codes, per_codebook=per_codebook)
    np.testing.assert_array_equal(scorer.score(windows, users), expected)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(("batch", "per_codebook"), [(1, False), (2, False), (5, False), (9, True)])
@pytest.mark.parametrize("added", [0, 3, 600])
def test_lists_are_those_of_scoring_every_item(name, batch, per_codebook, added):
    vectors, centroids, codes, users, windows = problem(batch, per_codebook)
    scorer = SemanticScorer(vectors, centroids, codes, Added(added, Placing(BARS, 2)) if added else None, per_codebook)
    for k, boosts in ((1, None), (10, None), (10, (windows.items % 400).astype(np.float32)), (1000, None)):
        asks = [Ask(k, Eligibility(**({} if row % 2 else FILTERS[name]))) for row in range(batch)]
        found = scorer.rank(asks, windows, users, boosts)
        for ask, ranking, scores in zip(asks, found, scorer.score(windows, users, boosts), strict=True):
            expected = top_k(scores, *ask)
            assert [number for number, _ in ranking] == [number for number, _ in expected]
            assert [score for _, score in ranking] == pytest.approx([score for _, score in expected], abs=1e-3)


@pytest.mark.parametrize("added", [None, Added(600, Placing(BARS, 2))])
def test_a_lone_request_is_answered_by_the_scan(added):
    vectors, centroids, codes, users, windows = problem(1)
    scorer = SemanticScorer(vectors, centroids, codes, added)
    scorer.score = None
    assert len(scorer.rank([Ask(10, Eligibility(excluded=[1, 2]))], windows, users + np.float32(0.37))[0]) == 10


def test_a_merit_gets_the_score_of_the_place_that_is_as_rare():
    bars = [(count, 1 - np.log(count) / 10) for count in (0.25, 512)]
    numbers, scores = np.arange(60), -np.arange(60, dtype=np.float32)
    placed = Placing(bars, exposure=2).among(numbers, scores, history=np.array([0, 1]))
    np.testing.assert_allclose(placed(1 - np.log([2, 6, 20, 100]) / 10), [-2, -4, -11, -51], atol=0.1)
    assert (np.diff(placed(np.linspace(-1, 2, 100))) > 0).all()


def test_newcomers_leave_the_trained_items_scores_alone_and_rise_with_exposure():
    vectors, centroids, codes, users, windows = problem(5)
    windows = windows._replace(items=windows.items % 2400)
    plain = SemanticScorer(vectors, centroids, codes[:2400]).score(windows, users)
    scorers = [SemanticScorer(vectors, centroids, codes, Added(600, Placing(BARS, exposure))) for exposure in (1, 4)]
    low, high = (scorer.score(windows, users) for scorer in scorers)
    np.testing.assert_array_equal(low[:, :2400], plain)
    assert (low[:, 2400:] < high[:, 2400:]).all()


def test_similarities_are_cosines_of_what_the_codes_keep():
    vectors, centroids, codes, *_ = problem(1)
    kept = centroids[np.arange(CODEBOOKS), codes].reshape(ITEMS, -1)
    kept /= np.linalg.norm(kept, axis=1, keepdims=True)
    np.testing.assert_allclose(SemanticScorer(vectors, centroids, codes).similarities(7), kept @ kept[7], atol=1e-5)
