"""Measurements and long checks. Run each from the project directory, as `python -m benchmarks.GROUP.NAME`."""
