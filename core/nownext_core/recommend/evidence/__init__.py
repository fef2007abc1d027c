"""What everyone did shortly before a request: live counts, links between items, and popularity."""
