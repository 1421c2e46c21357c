"""Parallel fragments of noisy sentence pairs and of comparable documents (FBK 2.4)."""
