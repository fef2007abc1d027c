"""SortedLists does what plain Python lists do."""

import random
from collections import defaultdict

import numpy as np
import pytest

from nownext_core.util.sorted_lists import SortedLists
from support.indexes import as_lists


def columns(triples):
    return (np.array([triple[column] for triple in triples], dtype=np.int64) for column in range(3))


@pytest.mark.parametrize("seed", range(10))
def test_any_changes_give_the_same_lists_and_leave_no_copy_behind(seed):
    chance = random.Random(seed)
    lists = SortedLists()
    plain = defaultdict(list)
    for step in range(150):
        count = chance.choice([0, 1, 3, 40])
        triples = [(chance.randrange(1 + step // 5), chance.randrange(12), chance.randint(1, 4)) for _ in range(count)]
        change = chance.choice(["insert", "insert", "remove", "clear"])
        if change == "insert":
            lists.insert(*columns(triples))
            for number, key, value in triples:
                plain[number] = sorted([*plain[number], (key, value)], key=lambda pair: pair[0])
        elif change == "remove":
            lists.remove(*columns(triples))
            for number, key, value in triples:
                if (key, value) in plain[number]:
                    plain[number].remove((key, value))
        else:
            number = chance.randrange(len(lists.lengths()))
            lists.clear(np.array([number]))
            plain[number] = []
        found = {number: pairs for number, pairs in enumerate(as_lists(lists)) if pairs}
        assert found == {number: pairs for number, pairs in plain.items() if pairs}
        assert np.count_nonzero(lists.lists.rows[:, 1]) == sum(map(len, plain.values()))


def test_a_reader_who_holds_earlier_arrays_reads_whole_lists_within_them():
    lists = SortedLists()
    held = []
    for step in range(200):
        lists.insert(*columns([(step % 7, step, 1), (step, step, 1)]))
        held.append(lists.lists)
    assert all(spans.max() <= len(rows) for spans, rows in held)
    for step, (spans, rows) in enumerate(held):
        first_list = rows[spans[0, 0] : spans[0, 1]].tolist()
        assert first_list[: 2 + step // 7] == [[0, 1], *([key, 1] for key in range(0, step + 1, 7))]
        assert all(rows[start:end, 1].all() for start, end, _ in spans)
