"""One analysis for each question a user can ask."""
