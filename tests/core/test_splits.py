from nownext_core.data.splits import split_log
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.logs import START, write_csv


def split_of(tmp_path, rows, kind, ties):
    """(training items, validation cases, test cases), with a case written as history>target."""
    log = read_log(write_csv(tmp_path / "log.csv", [(u, i, START + t) for u, i, t in rows]), LogOptions())
    names = "".join(log.item_ids[item] for item in log.items)
    split = split_log(log, kind, ties)

    def written(cases):
        return [f"{names[s:e]}>{names[t]}" for s, e, t in zip(cases.starts, cases.ends, cases.targets, strict=True)]

    training = "".join(name for name, kept in zip(names, split.training, strict=True) if kept)
    return training, written(split.validation), written(split.test)


BASKETS = [(1, "B", 1), (1, "A", 1), (1, "C", 2), (1, "D", 2), (1, "F", 3), (1, "E", 3), (2, "x", 1), (2, "y", 2)]


def test_leave_one_out_holds_out_the_last_two_and_keeps_short_histories(tmp_path):
    assert split_of(tmp_path, BASKETS, "leave-one-out", "ordered") == ("BACDxy", ["BACD>F"], ["BACDF>E"])


def test_baskets_stay_whole_and_are_predicted_from_before_their_time(tmp_path):
    assert split_of(tmp_path, BASKETS, "leave-one-out", "basket") == ("BAxy", ["BA>C", "BA>D"], ["BACD>F", "BACD>E"])


def test_a_split_by_time_trains_on_nothing_after_the_cut(tmp_path):
    rows = [(1 + t % 2, name, t) for t, name in enumerate("aAbBcCdDeEfFgGhHiIj")] + [(3, "z", 30)]
    assert split_of(tmp_path, rows, "time", "ordered") == (
        "abcdefghABCDEFGH",
        ["abcdefgh>i", "ABCDEFGH>I"],
        ["abcdefghi>j"],  # User 3 has no history to predict from.
    )


def test_a_burst_of_one_event_visitors_takes_no_case_from_the_held_out_periods(tmp_path):
    rows = [(1, name, t) for t, name in enumerate("abcdefghijk")] + [(user, "z", user) for user in range(20, 60)]
    assert split_of(tmp_path, rows, "time", "ordered")[2] == ["abcdefghij>k"]
