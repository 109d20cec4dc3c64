"""Predicting a chance or a mean from the covariates, with scikit-learn."""
