"""The n-best batch, its named features and its file format."""
