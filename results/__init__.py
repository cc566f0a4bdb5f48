"""What was found: records, the store, statistics and tables."""
