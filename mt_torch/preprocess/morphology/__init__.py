"""Splits a source language's words into segments, under one scheme or as a lattice of several.

An analyser turns each word into one token, its analysis. A notation says how a scheme splits that.
"""
