"""What trained models draw, and what it is worth to a detector."""
