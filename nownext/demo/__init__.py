"""`nownext demo`."""
