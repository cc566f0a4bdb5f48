"""Finding, describing, building and exporting models."""
