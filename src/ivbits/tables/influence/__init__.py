"""Models whose confounder has limited influence. docs/proofs/influence.md has the proofs."""
