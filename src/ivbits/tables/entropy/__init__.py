"""Bounds and witnesses under a limit on the confounder's entropy: a bilinear program."""
