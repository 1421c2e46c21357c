"""The phrase-based stack search."""
