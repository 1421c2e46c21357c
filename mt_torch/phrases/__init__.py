"""Phrase tables: storage, look-up, extraction and scoring."""
