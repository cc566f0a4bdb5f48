"""Watching a sweep while it runs."""
