"""Sampling error under weights and clusters."""
