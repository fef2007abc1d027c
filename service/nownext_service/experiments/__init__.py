"""A/B tests: who is in which arm, what became of them, and what that proves."""
