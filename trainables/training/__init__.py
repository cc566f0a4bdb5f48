"""The training loop. It needs no Ray."""
