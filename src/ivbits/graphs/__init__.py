"""The least entropy of a hidden variable on one edge of any causal graph."""
