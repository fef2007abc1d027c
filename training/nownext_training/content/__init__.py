"""What items are, apart from their events: attributes and sentence embeddings."""
