"""A problem on rows: each answer is a confidence limit for the mean of one score for each row."""
