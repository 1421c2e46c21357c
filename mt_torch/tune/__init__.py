"""Minimum error rate training, and the loop around any decoding function."""
