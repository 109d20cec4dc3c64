"""What a search is given and what it returns: assumptions, evidence, a goal and a witness."""
