"""Whole translation systems: using, training, storing, and exchanging them with Moses."""
