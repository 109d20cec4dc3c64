"""Dual scores that bound the chance of an event."""
