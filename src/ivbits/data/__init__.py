"""Where tables come from: files, data frames, simulators and published examples."""
