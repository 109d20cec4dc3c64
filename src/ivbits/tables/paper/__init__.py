"""The paper's own methods: Algorithm 1 and Theorem 4.2."""
