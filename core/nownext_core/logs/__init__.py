"""Reading interaction logs and item files."""
