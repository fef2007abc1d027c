"""From a request to a list of items. Start at pipeline.py, which shows the stages in order."""
