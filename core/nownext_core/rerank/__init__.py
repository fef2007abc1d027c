"""The second stage: it orders candidates by the network's score, live counts, habits and attributes."""
