"""An exported model: its files, and running its graph."""
