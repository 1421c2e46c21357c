"""Minimum Bayes risk, n-gram expansion and weighted voting."""
