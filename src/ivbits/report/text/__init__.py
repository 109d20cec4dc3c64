"""Every sentence. Importing it registers a writer for each result on `core.public.words`."""

from ivbits.report.text import analysis, candidates, edges, search

__all__ = ["analysis", "candidates", "edges", "search"]
