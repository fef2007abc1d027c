"""A shop's rules: the catalogue in columns, and the filters that choose items from it."""
