"""Commands that work on a whole store, with no server."""
