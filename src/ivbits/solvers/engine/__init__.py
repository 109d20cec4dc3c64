"""One solver for bilinear programs with entropy terms. It knows nothing about instruments."""
