"""Ragged tensors, sorting and hashing, and text as tensors."""
