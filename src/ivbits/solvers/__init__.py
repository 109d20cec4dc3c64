"""Numerical methods on plain arrays: no labels, files or printing."""
