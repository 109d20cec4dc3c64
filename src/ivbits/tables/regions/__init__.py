"""Confidence regions for a table."""
