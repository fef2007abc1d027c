"""The service's own limits. Those of a request's fields are in core, with the fields."""

HEADER_BYTES = 64 * 2**10  # Of the request line and all headers.
HEADER_SECONDS = 10
BODY_BYTES = 4 * 2**20
BODY_STALL_SECONDS, BODY_SECONDS = 10, 60  # For the next part of a body, and for all of it.
UNFINISHED_BODY_BYTES = 256 * 2**20  # Of all the bodies that a worker is waiting for.
OBJECT_FIELDS = 1000  # Of any one JSON object in a body.
MODELS = 32
PHASES = 100  # Of one experiment.
EXPERIMENTS = 100  # PUT /experiment starts no more. None is ever deleted unasked.
WAITING_EXPOSURES = 100_000  # In a worker, while the store is down.
