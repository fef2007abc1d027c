import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nownext_core.evaluation.metrics import summarise
from nownext_core.retrieval.cells import best_cells
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.rounded import RoundedRetriever
from nownext_core.retrieval.top_k import top_k
from support.windows import windows_of


@given(st.integers(1, 3000), st.integers(1, 30), st.floats(0, 1), st.booleans(), st.integers(0, 2**32 - 1))
def test_top_k_equals_a_full_sort_of_what_is_eligible(items, k, blocked_share, with_candidates, seed):
    random = np.random.default_rng(seed)
    scores = random.integers(200, size=items).astype(np.float32)
    blocked, excluded = random.random(items) < blocked_share, random.integers(items, size=5).tolist()
    candidates = random.integers(items, size=random.integers(40)).tolist() if with_candidates else None
    eligible = [n for n in set(range(items) if candidates is None else candidates) - set(excluded) if not blocked[n]]
    expected = [(n, scores[n]) for n in sorted(eligible, key=lambda n: (-scores[n], n))[:k]]
    assert top_k(scores.copy(), k, Constraints(blocked, excluded, candidates)) == expected
    assert Constraints(blocked, excluded, candidates).among(np.arange(items)).tolist() == sorted(eligible)


@given(st.integers(1, 3000), st.sampled_from([1e-6, 1, 1e30]), st.floats(0, 1), st.integers(0, 2**32 - 1))
def test_the_best_cells_of_a_table_equal_a_full_sort_of_each_row(items, scale, closed_share, seed):
    random = np.random.default_rng(seed)
    scores = (random.integers(-300, random.integers(-299, 300), size=(4, items)) * scale).astype(np.float32)
    closed = random.random(scores.shape) < closed_share
    scores[closed] = random.choice([-np.inf, np.nan], closed.sum())
    counts = random.integers([3, 30, 300, 4000])
    rows, best, found, lengths = best_cells(scores, counts)
    for row, count in enumerate(counts):
        expected = sorted(np.flatnonzero(~closed[row]).tolist(), key=lambda item: -scores[row, item])[:count]
        assert (best[rows == row].tolist(), lengths[row]) == (expected, len(expected))
    np.testing.assert_array_equal(found, scores[rows, best])


@given(st.sampled_from([0.001, 1, 30]), st.integers(0, 2**32 - 1))
@settings(max_examples=12)
def test_eight_bits_change_no_list_even_among_nearly_equal_items_and_a_few_huge_ones(spread, seed):
    random = np.random.default_rng(seed)
    vectors = (3 + random.standard_normal((3000, 24)) * spread).astype(np.float32)
    vectors[:3] *= 40
    users = random.standard_normal((5, 24)).astype(np.float32)
    users[0] = 0
    windows = windows_of(np.zeros((5, 1), int), np.zeros((5, 1), int), np.ones(5, int), np.zeros(5, int))
    rankings = RoundedRetriever(lambda _: Encoded(users), vectors).top(windows, [Constraints()] * 5, [20] * 5)
    for user, ranking in zip(users, rankings, strict=True):
        exact = vectors.astype(float) @ user
        listed = exact[[item for item, _ in ranking]]
        np.testing.assert_allclose(listed, np.sort(exact)[:-21:-1], rtol=1e-5, atol=2e-5)


def test_metrics_by_hand():
    figures = summarise(np.array([1, 3, 7, 51]))
    assert [figures[key] for key in ("hr@5", "hr@10", "hr@50", "cases")] == [0.5, 0.75, 0.75, 4]
    assert figures["ndcg@5"] == pytest.approx((1 + 1 / 2) / 4)
    assert figures["ndcg@10"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 4)
