"""Training: sequences, encodings, the network and the trainer."""
