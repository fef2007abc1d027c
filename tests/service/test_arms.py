from collections import Counter

import pytest

from nownext_service.experiments.arms import choose_arm

USERS = [f"user{number}" for number in range(100_000)]


def test_assignments_are_the_same_in_every_release():
    users = ["1", "2", "42", "007", "7", "Zoë", "用户", "}x{"]
    assigned = {
        name: "".join(choose_arm(name, {"a": 1, "b": 1, "c": 2}, u) for u in users) for name in ("spring", "été")
    }
    assert assigned == {"spring": "aaccccab", "été": "bbbcbccb"}


def test_shares_follow_the_weights():
    counts = Counter(choose_arm("e", {"a": 1, "b": 3, "off": 0, "c": 6}, user) for user in USERS)
    assert {arm: count / len(USERS) for arm, count in counts.items()} == pytest.approx(
        {"a": 0.1, "b": 0.3, "c": 0.6}, abs=0.01
    )


def test_raising_a_weight_moves_users_only_into_that_arm():
    before, after = ([choose_arm("e", {"a": 1, "b": b, "c": 1}, user) for user in USERS] for b in (1, 2))
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {"b"}
