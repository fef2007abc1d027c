"""One serving process, and the background work that keeps it up to date."""
