"""What each baseline lists, in plain words, for every place that names one."""

BASELINES = {
    "popular": "the items that were popular late in the training period",
    "own_frequent": "the items that the user has had most often",
    "transitions": "the items that most often follow the user's last item",
    "live_popular": "the items that are popular now",
    "live_transitions": "the items that have lately followed the user's last item",
    "live_covisits": "the items that others had close to the user's last items",
    "session_neighbours": "items from the recent histories that are most like the user's",
    "user_neighbours": "the user's usual items, mixed with those of the most similar users",
    "own_decayed": "the items that the user has had often and lately",
    "own_newest": "the user's newest items",
    "own_newest_without_target": "the user's newest items that have no event of a target type, such as a purchase",
    "own_then_transitions": "the user's newest items, and then those that have lately followed the last one",
}
