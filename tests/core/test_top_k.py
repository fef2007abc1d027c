import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nownext_core.evaluation.metrics import summarise
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.top_k import top_k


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


def test_metrics_by_hand():
    figures = summarise(np.array([1, 3, 7, 51]))
    assert [figures[key] for key in ("hr@5", "hr@10", "hr@50", "cases")] == [0.5, 0.75, 0.75, 4]
    assert figures["ndcg@5"] == pytest.approx((1 + 1 / 2) / 4)
    assert figures["ndcg@10"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 4)
