"""Decoding: translation options, the search, and k-best extraction."""
