"""Translators: arrays in, arrays out."""
