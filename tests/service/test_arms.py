from collections import Counter

import pytest

from nownext_core.api.plans import Plan
from nownext_service.deployment.document import Deployment
from nownext_service.experiments.arms import choose_arm
from nownext_service.experiments.routing import Routing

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


def test_new_weights_move_users_only_from_arms_that_shrank_to_arms_that_grew():
    deployment, users, before, old = Deployment(from_flags=False), USERS[:20_000], None, None
    for shares in ((40, 30, 30, 0), (20, 50, 30, 0), (10, 30, 35, 25), (0, 30, 70, 0)):
        new = dict(zip("abcd", shares, strict=True))
        deployment.follow(Plan(name="e", control="a", arms={n: {"weight": w, "model": n} for n, w in new.items()}))
        stored = Deployment.model_validate_json(deployment.model_dump_json()).running
        after = list(map(Routing(stored.plan(), stored).arm_of, users))
        assert {arm: after.count(arm) / 200 for arm in new} == pytest.approx(new, abs=1.5)
        if before:
            assert all(new[a] < old[a] and new[b] > old[b] for a, b in zip(before, after, strict=True) if a != b)
        else:
            assert after == [choose_arm("e", new, user) for user in users]
        before, old = after, new
    for phase in stored.phases:  # As in an experiment that the first release began.
        phase.moves = False
    assert list(map(Routing(stored.plan(), stored).arm_of, users)) == [choose_arm("e", new, user) for user in users]
