"""What to try: the schema of a space, its candidates and the bundled spaces."""
