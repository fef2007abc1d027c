"""The models that a worker has loaded."""
