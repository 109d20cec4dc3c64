"""Models whose confounder has limited influence. docs/influence.md has the proofs."""
