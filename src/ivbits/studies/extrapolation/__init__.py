"""From compliers to everyone, under a limit on how far a hidden factor changes both take-up and the effect."""
