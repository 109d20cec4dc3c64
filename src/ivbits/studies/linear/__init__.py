"""A study as the linear core sees it, and what learners add."""
