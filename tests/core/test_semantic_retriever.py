import numpy as np
import pytest

from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.semantic.cold_items import RelevanceScale
from nownext_core.retrieval.semantic.retriever import ColdItems, SemanticRetriever
from support.windows import windows_of

ITEMS, CODEBOOKS, CODES, WIDTH = 3000, 8, 16, 6
POINTS = [(0.25, 1.2), (512, 0.3)]


def retriever_for(users, *parts, **options):
    return SemanticRetriever(lambda _: Encoded(users), *parts, **options)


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
    windows = windows_of(items, items * 0, random.integers(3, 16, size=batch), items[:, 0] * 0)
    return vectors, centroids, codes, users, windows


@pytest.mark.parametrize("per_codebook", [False, True])
@pytest.mark.parametrize("batch", [1, 5])
def test_a_score_is_the_sum_over_an_items_codes(batch, per_codebook):
    vectors, centroids, codes, users, windows = problem(batch, per_codebook)
    expected = (vectors[np.arange(CODEBOOKS), codes] * users.reshape(batch, 1, -1, WIDTH)).sum(axis=(2, 3))
    retriever = retriever_for(users, vectors, centroids, codes, per_codebook=per_codebook)
    np.testing.assert_array_equal(retriever.scores(windows), expected)


@pytest.mark.parametrize("added", [None, ColdItems(600, RelevanceScale(POINTS, 2))])
def test_a_lone_request_is_answered_by_the_scan(added):
    vectors, centroids, codes, users, windows = problem(1)
    retriever = retriever_for(users + np.float32(0.37), vectors, centroids, codes, added)
    retriever._scores = None
    assert len(retriever.top(windows, [Constraints(excluded=[1, 2])], [10])[0]) == 10


def test_a_relevance_gets_the_score_of_the_place_that_is_as_rare():
    points = [(count, 1 - np.log(count) / 10) for count in (0.25, 512)]
    numbers, scores = np.arange(60), -np.arange(60, dtype=np.float32)
    placed = RelevanceScale(points, boost=2).among(numbers, scores, history=np.array([0, 1]))
    np.testing.assert_allclose(placed(1 - np.log([2, 6, 20, 100]) / 10), [-2, -4, -11, -51], atol=0.1)
    assert (np.diff(placed(np.linspace(-1, 2, 100))) > 0).all()


def test_cold_items_leave_the_trained_items_scores_alone_and_rise_with_exposure():
    vectors, centroids, codes, users, windows = problem(5)
    windows.events["items"] %= 2400
    plain = retriever_for(users, vectors, centroids, codes[:2400]).scores(windows)
    retrievers = [
        retriever_for(users, vectors, centroids, codes, ColdItems(600, RelevanceScale(POINTS, boost)))
        for boost in (1, 4)
    ]
    low, high = (retriever.scores(windows) for retriever in retrievers)
    np.testing.assert_array_equal(low[:, :2400], plain)
    assert (low[:, 2400:] < high[:, 2400:]).all()


def test_similarities_are_cosines_of_what_the_codes_keep():
    vectors, centroids, codes, *_ = problem(1)
    kept = centroids[np.arange(CODEBOOKS), codes].reshape(ITEMS, -1)
    kept /= np.linalg.norm(kept, axis=1, keepdims=True)
    np.testing.assert_allclose(
        retriever_for(None, vectors, centroids, codes).similarities(7), kept @ kept[7], atol=1e-5
    )
