"""Batches of word lattices, the decoder's one input type."""
