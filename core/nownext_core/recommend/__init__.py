"""From a request to a list of item ids. HTTP, `batch`, the demo and Python all use this."""
