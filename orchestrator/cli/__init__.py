"""The command line, which only parses options and prints."""

from orchestrator.cli.app import main

__all__ = ["main"]
