"""Whole commands, which combine training, export and evaluation."""
