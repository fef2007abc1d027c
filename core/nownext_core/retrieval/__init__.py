"""From windows and constraints to the best items."""
