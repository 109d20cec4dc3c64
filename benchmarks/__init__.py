"""Timings and long simulations. Each module's `run(quick)` returns the rows of its tables."""
