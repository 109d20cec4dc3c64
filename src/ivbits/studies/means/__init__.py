"""Dual scores that bound the mean of an unbinned outcome."""
