"""Metrics, the paper's protocols, figures and the report."""
