"""Whether live models still work: hits, coverage and fallbacks by day."""
