"""A problem on counts. Arrays have axes (v, z, x, y): stratum, instrument, treatment and outcome."""
