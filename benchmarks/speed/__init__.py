"""Time and memory, beside PyTorch where there is a peer."""
