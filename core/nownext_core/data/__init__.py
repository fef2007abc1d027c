"""Ids, times, events, histories, logs and the catalogue."""
