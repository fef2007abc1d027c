from collections import Counter

import numpy as np
import pytest

from nownext_core.api.plans import Goal, Plan
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_service.deployment.document import Deployment
from nownext_service.experiments.measuring import measure
from nownext_service.experiments.report import make_report
from nownext_service.experiments.statistics import SPLIT_ERROR_RATE, Sample, lift, split_p_value
from nownext_service.store.outcomes import Measures
from support.simulation import looks, money_looks


@pytest.mark.parametrize(("rate", "users_a_look", "share"), [(0.1, 2000, 0.5), (0.005, 5000, 0.05), (0.6, 20, 0.5)])
def test_a_a_tests_seldom_declare_a_winner_however_often_one_looks(rate, users_a_look, share):
    random = np.random.default_rng(0)
    declared = [any(look.sign for look in looks(random, [rate] * 2, users_a_look, share=share)) for _ in range(1000)]
    assert np.mean(declared) <= 0.05


def test_a_planted_lift_is_found_and_covered_at_every_look():
    random = np.random.default_rng(0)
    tests = [list(looks(random, [0.1, 0.11], 2000)) for _ in range(200)]
    assert all(test[-1].sign == 1 for test in tests)
    covered = [all(look.low is None or look.low <= 0.1 <= (look.high or np.inf) for look in test) for test in tests]
    assert np.mean(covered) >= 0.95


def test_a_52_48_split_is_caught_and_an_even_one_is_not():
    random = np.random.default_rng(0)

    def is_caught(share):
        firsts = enumerate(random.binomial(500, share, 100).cumsum().tolist(), 1)
        return any(split_p_value([[(n, 0.5), (500 * look - n, 0.5)]]) < SPLIT_ERROR_RATE for look, n in firsts)

    assert all(is_caught(0.52) for _ in range(100))
    assert sum(is_caught(0.5) for _ in range(1000)) <= 3


def test_phases_are_not_pooled_naively():
    """The arm grew just as everyone began to convert more. Pooled, it would seem to be twice as good."""
    found = lift([(Sample(1000, 50), Sample(9000, 450)), (Sample(9000, 1800), Sample(1000, 200))])
    assert (found.estimate, found.sign) == (pytest.approx(0), 0)


def report_of(**arms):
    deployment = Deployment()
    deployment.follow(Plan(name="e", arms={name: {"weight": 1, "model": name} for name in arms}, control="a"))
    totals = Counter()
    for name, (users, conversions) in arms.items():
        totals.update({f"0:{name}:users": users, f"0:{name}:closed": users, f"0:{name}:conversions": conversions})
    return make_report(deployment.running, totals)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ((5000, 500), (5000, 700), "b is better than a: +40.0%"),
        ((5000, 700), (5000, 500), "a is better. b is worse than a: -28.6%"),
        ((1000, 0), (1000, 500), "b is better than a: a conversion rate of 50.0%, against 0.0% for a."),
        ((1000, 5), (1000, 500), "% (at least +"),
        ((5000, 500), (5000, 540), "more users would show a lift of +8%"),
        ((20, 2), (20, 8), "b has +300.0% (too few users to be sure). A large lift shows soon, and about"),
        ((10**6, 10**5), (10**6, 10**5), "enough users"),
        ((50, 0), (50, 0), "too few conversions"),
        ((0, 0), (0, 0), "1d after their first exposure"),
        ((5200 * 3, 500), (4800 * 3, 900), "The split is broken"),
    ],
)
def test_verdicts(a, b, verdict):
    assert verdict in report_of(a=a, b=b).verdict


def test_the_users_that_a_verdict_asks_for_are_about_enough():
    more = int(report_of(a=(5000, 500), b=(5000, 540)).verdict.split("about ")[1].split()[0].replace(",", ""))
    for slack, decision in ((0.85, "undecided"), (1.05, "better")):
        each = 5000 + int(slack * more / 2)
        assert report_of(a=(each, round(0.1 * each)), b=(each, round(0.108 * each))).decision == decision


def test_more_arms_share_the_error_rate():
    two, three = (report_of(**dict.fromkeys(names, (5000, 500))).arms["b"].lift for names in ("ab", "abc"))
    assert three.low < two.low < 0 < two.high < three.high


@pytest.mark.parametrize(
    ("event", "hit", "any_event"),
    [
        (("x", 10_000, "buy"), True, True),
        (("x", 9_999, "buy"), False, False),
        (("x", 71_000, "buy"), False, False),
        (("x", 20_000, "view"), False, False),
        (("other", 20_000, "buy"), False, True),
        (("shown later", 20_000, "buy"), False, True),
        (("shown later", 40_000, "buy"), True, True),
    ],
)
def test_what_counts_as_a_conversion(event, hit, any_event):
    shown, history = History.of([Event("x", 10_000), Event("shown later", 30_000)]), History.of([Event(*event)])
    goals = (Goal(metric=metric, types=["buy"], horizon="1m") for metric in ("hit", "event"))
    assert [measure(goal, 10_000, history, shown).converted for goal in goals] == [hit, any_event]


def test_any_member_of_a_shown_family_is_a_hit():
    shown = History.of([Event("hat-S", 10_000), Event("hat-L", 30_000)])
    for item_id, is_hit in (("hat-M", True), ("cup-M", False)):
        history = History.of([Event(item_id, 20_000)])
        assert measure(Goal(), 10_000, history, shown, lambda own: own.partition("-")[0]).converted == is_hit


def plan_of(**weights):
    return Plan(
        name="e", arms={name: {"weight": weight, "model": name} for name, weight in weights.items()}, control="a"
    )


def closed(phase, **arms):
    names = ("users", "closed", "conversions")
    return Counter(
        {
            f"{phase}:{arm}:{what}": n
            for arm, (users, won) in arms.items()
            for what, n in zip(names, (users, users, won), strict=True)
        }
    )


def test_a_loser_is_named_whatever_the_other_arms_do():
    assert "b is worse than a" in report_of(a=(50_000, 5000), b=(50_000, 2500), c=(50_000, 5000)).verdict
    deployment = Deployment()
    deployment.follow(plan_of(a=1, b=1, idle=0))
    assert make_report(deployment.running, closed(0, a=(50_000, 5000), b=(50_000, 2500))).winner == "a"


def test_only_phases_that_compare_the_present_models_count():
    deployment, other_model = Deployment(from_flags=False), plan_of(a=1, b=1)
    other_model.arms["b"].model = "other"
    for plan in (other_model, plan_of(a=1, b=0), plan_of(a=1, b=1)):
        deployment.follow(plan)
    totals = (
        closed(0, a=(50_000, 5000), b=(50_000, 6000))
        + closed(1, a=(10**5, 10**4))
        + closed(2, a=(5000, 500), b=(5000, 540))
    )
    assert make_report(deployment.running, totals).verdict == report_of(a=(5000, 500), b=(5000, 540)).verdict


def test_new_flags_begin_afresh_so_that_returning_users_count_and_a_new_version_is_listed():
    deployment, ids = Deployment(models={"b": None}), []
    for weights in ({"a": 1}, {"a": 1, "b": 1}, {"a": 1, "b": 3}, {"a": 1, "c": 1}):
        deployment.seed(plan_of(**weights), dict.fromkeys(weights, "v1"))
        ids.append(deployment.running.id)
    assert (deployment.dropped, deployment.models, ids[1]) == ([], {}, ids[2])
    assert [(kept.id, len(kept.phases)) for kept in deployment.experiments] == [(ids[0], 1), (ids[1], 2), (ids[3], 1)]
    deployment.seed(plan_of(a=1, c=1), {"a": "v1", "c": "v2"})
    assert [(swap.model, swap.version) for swap in deployment.running.swaps] == [("c", "v2")]


@pytest.mark.parametrize("metric", ["hit", "event", "value"])
def test_a_goals_type_matches_in_any_letter_case(metric):
    bought = History.of([Event("i", 2000, "purchase", 30.0)])
    measures = measure(Goal(metric=metric, types=["Purchase"]), 1000, bought, History.of([Event("i", 1000)]))
    assert (measures.converted, measures.value) == (True, 30)
    deployment = Deployment(from_flags=False)
    for spelling in ("Purchase", "PURCHASE"):
        deployment.follow(plan_of(a=1, b=1).model_copy(update={"goal": Goal(metric=metric, types=[spelling])}))
    assert len(deployment.running.phases) == 1


def test_a_weight_that_is_raised_from_zero_deletes_nothing():
    deployment = Deployment(from_flags=False)
    for plan in (plan_of(a=1, b=0), plan_of(a=1, b=1)):
        deployment.follow(plan)
    report = make_report(deployment.running, closed(0, a=(100, 10)))
    assert (deployment.dropped, report.arms["a"].users, len(report.phases)) == ([], 100, 2)


def test_the_table_agrees_with_the_verdict_and_each_phase_has_its_own_figures():
    deployment = Deployment(from_flags=False)
    for plan in (plan_of(a=1, b=9), plan_of(a=9, b=1)):
        deployment.follow(plan)
    totals = closed(0, a=(10_000, 500), b=(90_000, 5400)) + closed(1, a=(90_000, 18_000), b=(10_000, 2400))
    report = make_report(deployment.running, totals)
    assert (report.winner, report.arms["a"].rate, report.arms["b"].rate) == ("b", 0.125, pytest.approx(0.15))
    assert [phase.arms["b"].rate for phase in report.phases] == [0.06, 0.24]


def test_results_stay_with_the_model_that_earned_them_and_a_test_ends_with_its_verdict():
    deployment, other, winner_alone = Deployment(from_flags=False), plan_of(a=1, b=1), plan_of(a=1, b=0)
    other.arms["b"].model, winner_alone.arms["a"].model = "earlier", "b"
    for plan in (other, plan_of(a=1, b=1), winner_alone):
        deployment.follow(plan)
    earlier = closed(0, a=(900, 90), b=(900, 1)) + closed(2, a=(70, 7))
    report = make_report(deployment.running, earlier + closed(1, a=(5000, 500), b=(5000, 700)))
    assert [(arm.model, arm.users) for arm in report.arms.values()] == [("a", 5900), ("b", 5000)]
    assert [phase.arms["b"].model for phase in report.phases[:2]] == ["earlier", "b"]
    assert report.verdict.startswith("The test has ended. b is better than a: +40.0%")
    undecided = make_report(deployment.running, earlier + closed(1, a=(5000, 500), b=(5000, 510)))
    assert undecided.verdict.startswith("The test has ended. No difference was found: b had +2.0%")


def test_what_counts_as_value():
    bought = [Event("x", 9_000, "buy", 7.0), Event("x", 20_000, "buy", 30.0), Event("y", 21_000, "cart", 99.0)]
    history = History.of([*bought, Event("x", 30_000, "refund", -10.0), Event("z", 80_000, "buy", 5.0)])
    goal = Goal(metric="value", types=["buy"], horizon="1m", cap=15)
    assert measure(goal, 10_000, history, History()) == Measures(True, 20, 15, 7)


def spenders(random, users, whales=0.0):
    """Each user's value, and their activity before. Some users spend much more than others."""
    habit = random.lognormal(0, 0.8, users)
    orders = random.lognormal(3, 1, users) * np.where(random.random(users) < whales, 300, 1)
    return (random.random(users) < 0.2 * habit) * orders, random.poisson(5 * habit)


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_a_a_tests_on_money_seldom_declare_a_winner_even_with_rare_huge_orders(share):
    random = np.random.default_rng(0)
    tests = (money_looks(*spenders(random, 30_000, 0.001), random.random(30_000) < share, 1000) for _ in range(150))
    assert np.mean([any(look.sign for look in test) for test in tests]) <= 0.05


def test_the_activity_before_narrows_the_interval_unless_the_arm_has_changed_it():
    random = np.random.default_rng(0)
    before, treated = random.poisson(20, 20_000), random.random(20_000) < 0.5
    values = (before + random.normal(0, 2, 20_000)) * np.where(treated, 1.01, 1)
    plain, adjusted, upset = (
        [*money_looks(values, activity, treated, 20_000)][-1] for activity in (0 * before, before, before + treated)
    )
    assert adjusted.low < 0.01 < adjusted.high < adjusted.low + (plain.high - plain.low) / 2
    assert upset == pytest.approx(plain)


def test_a_winner_that_earns_less_gets_a_warning():
    deployment = Deployment()
    deployment.follow(plan_of(a=1, b=1))
    totals = closed(0, a=(5000, 500), b=(5000, 900))
    for arm, payers, price in (("a", 500, 130), ("b", 900, 20)):
        totals.update({f"0:{arm}:{name}": payers * n for name, n in Measures(True, price, price).sums().items()})
    report = make_report(deployment.running, totals)
    assert (report.winner, report.arms["a"].mean_value, report.arms["b"].mean_value) == ("b", 13, 3.6)
    assert "But b earns less than a: -72.3%" in report.verdict


def money_report(cap=None, **arms):
    """Each arm has 5,000 users. It is given as pairs of a number of them and what each spent."""
    deployment = Deployment()
    deployment.follow(plan_of(a=1, b=1).model_copy(update={"goal": Goal(metric="value", cap=cap)}))
    totals = closed(0, **{arm: (5000, sum(users for users, _ in groups)) for arm, groups in arms.items()})
    for arm, groups in arms.items():
        for users, value in groups:
            sums = Measures(True, value, min(value, cap or value)).sums()
            totals.update({f"0:{arm}:{name}": users * amount for name, amount in sums.items()})
    return make_report(deployment.running, totals)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([], [(500, 30)], "b is better than a: 3.00 for each user, against 0.00 for a."),
        ([(500, -10)], [(500, 30)], "b is better than a: 3.00 for each user, against -1.00 for a."),
        ([(500, -10)], [(500, -20)], "a loses money, so a lift cannot be a percentage. b has -2.00 for each user"),
        ([], [(5, 30)], "a earns nothing, so a lift cannot be a percentage. b has 0.03 for each user"),
        ([(500, 30)], [(500, -15)], "b is worse than a: -150.0%"),
    ],
)
def test_a_verdict_on_money_reads_well_whatever_the_control_earns(a, b, verdict):
    assert verdict in money_report(a=a, b=b).verdict


def test_an_interval_goes_below_minus_100_percent_only_with_refunds():
    control = [(500, 30), (5, 1000)]
    assert money_report(a=control, b=[(100, 10)]).arms["b"].lift.low == pytest.approx(-1)
    assert money_report(a=control, b=[(100, 10), (1, -5)]).arms["b"].lift.low < -1


def test_a_capped_lift_has_its_capped_means_beside_it():
    a, b = money_report(cap=20, a=[(500, 10)], b=[(500, 100)]).arms.values()
    assert (b.mean_value, a.capped_mean_value, b.capped_mean_value, b.lift.estimate) == pytest.approx((10, 1, 2, 1))


def test_a_test_that_ends_with_open_users_is_not_final_and_names_the_arm_that_has_the_users():
    deployment = Deployment(from_flags=False)
    for plan in (plan_of(a=1, b=1), plan_of(a=0, b=1)):
        deployment.follow(plan)
    report = make_report(deployment.running, Counter({"0:a:users": 60, "0:b:users": 62, "1:b:users": 900}))
    assert report.verdict == (
        "The test has ended. Its result is not final, because the horizon of 1d is still open for 122 users. "
        "There are no results to compare yet. All users get b."
    )
    assert make_report(deployment.running, closed(0, a=(60, 6), b=(62, 7))).open_users == 0


@pytest.mark.parametrize(("idle", "warning"), [("a", "The control, a, has weight 0"), ("c", "c has weight 0")])
def test_a_weight_of_0_is_named_and_a_rate_has_its_own_count(idle, warning):
    deployment = Deployment(from_flags=False)
    weights = {"a": 1, "b": 1, "c": 1}
    for plan in (plan_of(**weights), plan_of(**weights | {idle: 0})):
        deployment.follow(plan)
    later = {arm: (2000, 200) for arm in weights if arm != idle}
    report = make_report(deployment.running, closed(0, **dict.fromkeys(weights, (1000, 100))) + closed(1, **later))
    assert warning in report.verdict
    assert ("more users would show" in report.verdict) == (idle != "a")
    assert (report.arms["b"].closed, report.arms["b"].compared) == (3000, 1000 if idle == "a" else 3000)
