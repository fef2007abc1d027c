"""What training and serving must agree on: ids, time, logs, bundles and metrics."""
