"""Tables, assumptions and estimands: the axis order and the labels live here."""
