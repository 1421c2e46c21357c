"""Reading and writing text and parallel corpora."""
