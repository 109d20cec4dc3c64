"""Cross-fitted nuisance models."""
