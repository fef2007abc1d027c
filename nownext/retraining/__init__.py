"""`nownext retrain`: from the store to a judged model that every worker serves."""
