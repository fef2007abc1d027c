"""The service's own limits. Those of a request's fields are in core, with the fields."""

from nownext_core.data.times import DAY, MINUTE

BODY_BYTES = 4 * 2**20
CLOCK_LEAD = 5 * MINUTE  # How far ahead of the server's clock an event may be.
ARMS = 16
MODELS = 32
PHASES = 100  # Of one experiment.
EXPERIMENTS = 10  # The newest are kept, with their outcomes.
HORIZON = 90 * DAY
WAITING_EXPOSURES = 100_000  # In a worker, while the store is down.
BUNDLE_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+@-]{0,127}$"
