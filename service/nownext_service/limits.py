"""The service's own limits. Those of a request's fields are in core, with the fields."""

HEADER_BYTES = 64 * 2**10  # Of the request line and all headers.
HEADER_SECONDS = 10
BODY_BYTES = 4 * 2**20
BODY_STALL_SECONDS, BODY_SECONDS = 10, 60  # For the next part of a body, and for all of it.
UNFINISHED_BODY_BYTES = 256 * 2**20  # Of all the bodies that a worker is waiting for.
BODY_VALUES = 500_000  # They are counted by their commas and opening brackets.
OBJECT_FIELDS = 1000  # Of any one JSON object in a body.
KEY_IN_BODY_BYTES = 512 * 2**10  # Of a body that is read to find its key. Segment's own limit is 500 KB.
PUBLIC_BODY_BYTES = 64 * 2**10  # With the public key, or for a route that needs none.
PUBLIC_EVENTS = 50  # In one request.
PUBLIC_K = 100
RATE_LIMITED_CLIENTS = 50_000  # That a worker remembers.
MODELS = 32
PHASES = 100  # Of one experiment.
EXPERIMENTS = 100  # PUT /experiment starts no more. None is ever deleted unasked.
JOURNAL_SECONDS = 5  # For a write to the journal's folder.
WAITING_LIST_BYTES = 16 * 2**20  # In a worker, while the journal is slow or not known yet.
WAITING_EXPOSURES = 100_000  # In a worker, while the store is down.
