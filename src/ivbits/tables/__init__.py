"""A table, as the linear core sees it."""
