"""From a log to training batches."""
