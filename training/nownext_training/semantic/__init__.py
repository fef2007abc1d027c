"""Semantic ids: from item text to codes, and the network's input and head for them."""
