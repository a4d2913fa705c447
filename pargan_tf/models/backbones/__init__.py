"""Frozen pretrained networks."""
