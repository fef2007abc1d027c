"""Semantic ids in a bundle: an item is a short row of codes, made from its text."""
