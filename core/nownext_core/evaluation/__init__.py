"""Judging a model on held-out events, beside baselines."""
