"""From the scores of finished runs to statistics and a verdict."""
