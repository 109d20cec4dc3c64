"""The linear core, and the tests of an instrument that are built on it."""
