"""A file for each public function that takes a table or a study alike."""
