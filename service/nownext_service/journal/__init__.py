"""The journal: a second copy of every event, merge and erasure, and the only one of every list."""
