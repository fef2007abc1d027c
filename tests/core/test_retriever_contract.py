"""What every Retriever must do. A new kind joins by an entry in RETRIEVERS."""

import os
import pickle

import numpy as np
import pytest

from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.device import DeviceRetriever
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.index import grouped, quantise
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.rounded import RoundedRetriever
from nownext_core.retrieval.semantic.cold_items import RelevanceScale
from nownext_core.retrieval.semantic.retriever import ColdItems, SemanticRetriever
from nownext_core.retrieval.shortlist import ShortlistRetriever
from support.windows import windows_of

ITEMS, USERS, WIDTH, CODEBOOKS, CODES = 8000, 6, 16, 8, 16
random = np.random.default_rng(0)


def whole_numbers(*shape):
    """So that sums are exact in any order, and many tie."""
    return random.integers(-9, 10, size=shape).astype(np.float32)


VECTORS, CODE_VECTORS = whole_numbers(ITEMS, WIDTH), whole_numbers(CODEBOOKS, CODES, WIDTH)
ITEM_CODES = random.integers(CODES, size=(ITEMS, CODEBOOKS), dtype=np.uint8)
VECTORS[1000:2000], ITEM_CODES[1000:2000] = VECTORS[:1000], ITEM_CODES[:1000]
CENTROIDS = random.standard_normal((CODEBOOKS, CODES, 2), dtype=np.float32) / 4
USER_VECTORS = whole_numbers(USERS, WIDTH * CODEBOOKS)
HISTORIES = random.integers(ITEMS, size=(USERS, 15))
HISTORIES[:, 1], HISTORIES[:, 2] = HISTORIES[:, 0], ITEMS - 1
# A window's request time says whose it is.
WINDOWS = windows_of(HISTORIES, HISTORIES * 0, random.integers(3, 16, size=USERS), np.arange(USERS))


def encoder(repeats, width=WIDTH):
    def encode(windows):
        repeat_scores = (windows.items % 1500).astype(np.float32) if repeats else None
        return Encoded(np.ascontiguousarray(USER_VECTORS[windows.requests["request_times"], :width]), repeat_scores)

    return encode


def semantic(repeats, cold=0, per_codebook=False):
    cold_items = ColdItems(cold, RelevanceScale([(0.25, 1.2), (512, 0.3)], 2)) if cold else None
    encode = encoder(repeats, WIDTH * CODEBOOKS if per_codebook else WIDTH)
    return SemanticRetriever(encode, CODE_VECTORS, CENTROIDS, ITEM_CODES, cold_items, per_codebook)


def in_groups(repeats, residual):
    groups = grouped(VECTORS[:-50])._replace(read=60, residual=residual)
    return ShortlistRetriever(encoder(repeats), VECTORS, quantise(VECTORS, groups), 500, 1, groups)


def on_device(repeats, half=False):
    similarities = ExactRetriever(encoder(repeats), VECTORS.T).similarities
    return DeviceRetriever(encoder(repeats), VECTORS, similarities, os.environ.get("NOWNEXT_TEST_DEVICE", "cpu"), half)


RETRIEVERS = {
    "device": on_device,
    "device, float16": lambda repeats: on_device(repeats, half=True),
    "exact": lambda repeats: ExactRetriever(encoder(repeats), VECTORS.T),
    "rounded": lambda repeats: RoundedRetriever(encoder(repeats), VECTORS),
    "shortlist": lambda repeats: ShortlistRetriever(encoder(repeats), VECTORS, quantise(VECTORS), 500, threads=1),
    "shortlist in groups": lambda repeats: in_groups(repeats, residual=True),
    "shortlist in groups, as version 0.2 wrote": lambda repeats: in_groups(repeats, residual=False),
    "semantic": semantic,
    "semantic, 3 cold": lambda repeats: semantic(repeats, cold=3),
    "semantic, 600 cold": lambda repeats: semantic(repeats, cold=600),
    "semantic per codebook": lambda repeats: semantic(repeats, per_codebook=True),
    "semantic per codebook, 600 cold": lambda repeats: semantic(repeats, cold=600, per_codebook=True),
}
NUMBERS = np.arange(ITEMS)
FILTERS = {
    "none": lambda scores: Constraints(),
    "a fifth blocked": lambda scores: Constraints(blocked=NUMBERS % 5 == 0),
    "half blocked": lambda scores: Constraints(blocked=NUMBERS % 2 == 0),
    "a fifth open": lambda scores: Constraints(blocked=NUMBERS % 5 != 0),
    "most blocked": lambda scores: Constraints(blocked=NUMBERS % 50 != 0),
    "seven open": lambda scores: Constraints(blocked=NUMBERS >= 7),
    "none open": lambda scores: Constraints(blocked=NUMBERS >= 0),
    "the best blocked": lambda scores: Constraints(blocked=scores > np.quantile(scores, 0.9)),
    "the best excluded": lambda scores: Constraints(excluded=np.argsort(-scores)[:30].tolist()),
    "many excluded": lambda scores: Constraints(excluded=[*range(0, ITEMS, 3), *HISTORIES[:, 0].tolist()]),
    "candidates": lambda scores: Constraints(NUMBERS == 3, [5], [9, 5, 9, 3, ITEMS - 1, *HISTORIES[:, 1].tolist()]),
    "no candidates": lambda scores: Constraints(candidates=[]),
    "a few boosted": lambda scores: Constraints(bonus=np.float32(NUMBERS % 97 == 0) * 4096),
    "many boosted": lambda scores: Constraints(NUMBERS % 3 == 0, [4], bonus=np.float32(NUMBERS % 2 == 0) * 64),
    "the best buried": lambda scores: Constraints(bonus=np.float32(scores > np.quantile(scores, 0.95)) * -4096),
    "boosted among few": lambda scores: Constraints(NUMBERS % 50 != 0, bonus=np.float32(NUMBERS % 4 == 0) * 64),
    "boosted candidates": lambda scores: Constraints(candidates=[*range(40)], bonus=np.float32(NUMBERS == 9) * 4096),
}


@pytest.fixture(scope="module", params=[(name, repeats) for name in RETRIEVERS for repeats in (False, True)], ids=str)
def retriever(request):
    name, repeats = request.param
    return RETRIEVERS[name](repeats)


def by_sorting(scores, constraints, n):
    blocked, excluded, candidates, _ = constraints
    eligible = set(range(ITEMS) if candidates is None else candidates) - set(excluded)
    eligible -= set() if blocked is None else set(np.flatnonzero(blocked).tolist())
    return [number for number in np.argsort(-scores, kind="stable").tolist() if number in eligible][:n]


@pytest.mark.parametrize("name", FILTERS)
def test_a_list_is_the_best_eligible_items_whatever_else_is_in_the_batch(retriever, name):
    scores, counts = retriever.scores(WINDOWS), [10, 1, 10, 100, 1000, 10]
    constraints = [*map(FILTERS[name], scores[:-1]), Constraints()]
    scores = scores + [np.zeros(ITEMS, np.float32) if own.bonus is None else own.bonus for own in constraints]
    expected = list(map(by_sorting, scores, constraints, counts))
    unchanged = pickle.dumps(constraints)
    for rows in ([0], [1], [4], [3, 2], list(range(USERS))):
        found = retriever.top(WINDOWS.of_rows(rows), [constraints[row] for row in rows], [counts[row] for row in rows])
        for row, ranking in zip(rows, found, strict=True):
            assert [number for number, _ in ranking] == expected[row]
            np.testing.assert_allclose([score for _, score in ranking], scores[row, expected[row]], atol=1e-2)
    assert pickle.dumps(constraints) == unchanged


@pytest.mark.parametrize("name", ["none", "half blocked", "the best excluded", "candidates", "many boosted"])
def test_a_score_table_has_the_best_eligible_items_and_their_plain_scores(retriever, name):
    scores, skipped = retriever.scores(WINDOWS), (np.arange(USERS), retriever.scores(WINDOWS).argmax(axis=1))
    constraints = [*map(FILTERS[name], scores[:-1]), Constraints()]
    table = retriever.score_table(WINDOWS, constraints)
    np.testing.assert_allclose(table.highest, scores.max(axis=1), atol=1e-2)
    rows, items = table.best([10] * USERS, skipped)
    every = table.of(np.repeat(np.arange(USERS), ITEMS), np.tile(NUMBERS, USERS)).reshape(USERS, ITEMS)
    for row, own in enumerate(constraints):
        best = by_sorting(scores[row] + (0 if own.bonus is None else own.bonus), own.without(skipped[1][[row]]), 10)
        assert items[rows == row].tolist() == best
        np.testing.assert_allclose(every[row], np.where(own.allows(NUMBERS), scores[row], -np.inf), atol=1e-2)


@pytest.mark.parametrize("name", RETRIEVERS)
def test_a_repeat_score_is_added_once_to_each_item_of_the_window_and_not_for_padding(name):
    plain, with_repeats = (RETRIEVERS[name](repeats).scores(WINDOWS) for repeats in (False, True))
    for row, length in enumerate(WINDOWS.lengths):
        own = np.unique(HISTORIES[row, :length])
        plain[row, own] += own % 1500
    np.testing.assert_allclose(with_repeats, plain, atol=1e-2)


def test_an_item_is_as_similar_as_can_be_to_itself_and_to_its_copy(retriever):
    cosines = retriever.similarities(7)
    assert cosines.shape == (ITEMS,)
    assert sorted(np.argsort(-cosines)[:2]) == [7, 1007]
    assert cosines[7] == pytest.approx(1, abs=1e-3)


def test_the_shortlist_is_what_gets_scored():
    misleading = ShortlistRetriever(encoder(False), VECTORS, quantise(-VECTORS), 256, threads=1)
    assert all(ranking[0][1] < 0 for ranking in misleading.top(WINDOWS, [Constraints()] * USERS, [10] * USERS))


def test_a_long_list_does_not_lengthen_the_search_of_the_others_in_its_batch(monkeypatch):
    retriever = RETRIEVERS["shortlist"](False)
    searches, search = [], retriever.search

    def noted(users, count, **more):
        searches.append((len(users), count))
        return search(users, count, **more)

    monkeypatch.setattr(retriever, "search", noted)
    retriever.top(WINDOWS, [Constraints()] * USERS, [15, 10, 1, 10, 10, 10])
    assert searches == [(1, 750), (5, 500)]
