"""Small tools that know nothing of recommendations."""
