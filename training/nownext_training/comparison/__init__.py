"""`nownext compare`: which encoding wins on one log, and whether the difference is real."""
