"""The inputs of a model that reads only items and times."""

from nownext_core.model.windows import Windows


def inputs(items, times, lengths, request_times):
    return {"items": items, "times": times, "lengths": lengths, "request_times": request_times}


def windows_of(*columns):
    return Windows.from_inputs(inputs(*columns))
