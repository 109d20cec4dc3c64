"""Times to an event, as the outcome "had the event by the horizon"."""
