"""One sparse MaxEnt model, its trainer, and the BTG reordering models built on it.

Shapes: N events, F features, C classes, K weight columns (1 for two classes, else C).
"""
