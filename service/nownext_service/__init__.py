"""Serving: stores, batching, routes and experiments. Nothing here imports PyTorch."""
