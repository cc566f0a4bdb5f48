"""What runs on a Ray worker around the training loop."""
