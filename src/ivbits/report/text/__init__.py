"""Every sentence. Each file teaches `words` to describe some of the results."""

from ivbits.core.public import words
from ivbits.report.text import analysis, candidates, complier, effect, question, sensitivity, study, verdict

__all__ = [
    "analysis",
    "candidates",
    "complier",
    "effect",
    "question",
    "sensitivity",
    "study",
    "verdict",
    "words",
]
